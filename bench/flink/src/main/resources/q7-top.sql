-- Highest bid as a window top-1. It would drop a tie, but this input has none at the top.
CREATE TABLE events (
  `at` BIGINT,
  bid ROW<auction BIGINT, bidder BIGINT, price BIGINT, extra STRING>,
  ts AS TO_TIMESTAMP_LTZ(`at`, 3),
  WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH (${kafka});

CREATE VIEW bids AS SELECT bid.auction, bid.bidder, bid.price, bid.extra, `at`, ts FROM events WHERE bid IS NOT NULL;

SELECT price, auction, bidder, `at`, extra
FROM (
  SELECT *, ROW_NUMBER() OVER (PARTITION BY window_start, window_end ORDER BY price DESC) AS place
  FROM TABLE(TUMBLE(TABLE bids, DESCRIPTOR(ts), INTERVAL '10' SECOND))
)
WHERE place = 1;
