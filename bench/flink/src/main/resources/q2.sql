-- Selection.
CREATE TABLE events (
  `at` BIGINT,
  bid ROW<auction BIGINT, price BIGINT>
) WITH (${kafka});

SELECT bid.auction, bid.price FROM events WHERE MOD(bid.auction, 123) = 0;
