-- The same with a temporal join, which keeps a bid only until the watermark has passed it.
CREATE TABLE events (
  `at` BIGINT,
  auction ROW<id BIGINT, category INT, expires BIGINT>,
  bid ROW<auction BIGINT, price BIGINT>,
  ts AS TO_TIMESTAMP_LTZ(`at`, 3),
  WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH (${kafka});

CREATE VIEW auctions AS SELECT e.auction.id, e.auction.category, e.auction.expires, `at`, ts FROM events e WHERE auction IS NOT NULL;
CREATE VIEW bids AS SELECT e.bid.auction, e.bid.price, `at`, ts FROM events e WHERE bid IS NOT NULL;

CREATE VIEW versions AS
SELECT id, category, expires, ts
FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY ts DESC) AS place FROM auctions)
WHERE place = 1;

SELECT category, AVG(CAST(highest AS DOUBLE))
FROM (
  SELECT a.category, MAX(b.price) AS highest
  FROM bids b JOIN versions FOR SYSTEM_TIME AS OF b.ts AS a ON a.id = b.auction
  WHERE b.`at` <= a.expires
  GROUP BY b.auction, a.category
)
GROUP BY category;
