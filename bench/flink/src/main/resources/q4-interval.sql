-- The same with an interval join, which forgets old rows. It is told that no auction lasts over a second.
CREATE TABLE events (
  `at` BIGINT,
  auction ROW<id BIGINT, category INT, expires BIGINT>,
  bid ROW<auction BIGINT, price BIGINT>,
  ts AS TO_TIMESTAMP_LTZ(`at`, 3),
  WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH (${kafka});

CREATE VIEW auctions AS SELECT e.auction.id, e.auction.category, e.auction.expires, `at`, ts FROM events e WHERE auction IS NOT NULL;
CREATE VIEW bids AS SELECT e.bid.auction, e.bid.price, `at`, ts FROM events e WHERE bid IS NOT NULL;

SELECT category, AVG(CAST(highest AS DOUBLE))
FROM (
  SELECT a.category, MAX(b.price) AS highest
  FROM auctions a JOIN bids b
    ON a.id = b.auction AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1' SECOND AND b.`at` <= a.expires
  GROUP BY a.id, a.category
)
GROUP BY category;
