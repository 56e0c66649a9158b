-- Highest bid, with a window join.
CREATE TABLE events (
  `at` BIGINT,
  bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, extra STRING>,
  ts AS TO_TIMESTAMP_LTZ(`at`, 3),
  WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH (${kafka});

CREATE VIEW bids AS SELECT bid.auction, bid.bidder, bid.price, bid.extra, `at`, ts FROM events WHERE bid IS NOT NULL;

WITH windowed AS (SELECT * FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '10' SECOND)))
SELECT b.price, b.auction, b.bidder, b.`at`, b.extra
FROM windowed b
JOIN (SELECT MAX(price) AS price, window_start, window_end FROM windowed GROUP BY window_start, window_end) most
  ON b.window_start = most.window_start AND b.window_end = most.window_end AND b.price = most.price;
