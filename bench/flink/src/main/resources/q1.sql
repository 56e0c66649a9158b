-- Currency conversion, in whole cents.
CREATE TABLE events (
  `at` BIGINT,
  bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, extra STRING>
) WITH (${kafka});

SELECT bid.auction, bid.bidder, bid.price * 908 / 1000, bid.extra, `at` FROM events WHERE bid IS NOT NULL;
