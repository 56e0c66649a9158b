-- Average price for a category, with the usual join, which keeps every bid.
CREATE TABLE events (
  `at` BIGINT,
  auction ROW<id BIGINT, category INT, expires BIGINT>,
  bid ROW<auction BIGINT, price BIGINT>
) WITH (${kafka});

CREATE VIEW auctions AS SELECT e.auction.id, e.auction.category, e.auction.expires, `at` FROM events e WHERE auction IS NOT NULL;
CREATE VIEW bids AS SELECT e.bid.auction, e.bid.price, `at` FROM events e WHERE bid IS NOT NULL;

SELECT category, AVG(CAST(highest AS DOUBLE))
FROM (
  SELECT a.category, MAX(b.price) AS highest
  FROM auctions a JOIN bids b ON a.id = b.auction AND b.`at` BETWEEN a.`at` AND a.expires
  GROUP BY a.id, a.category
)
GROUP BY category;
