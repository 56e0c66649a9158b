-- Hot items, with a window join, which forgets closed windows.
CREATE TABLE events (
  `at` BIGINT,
  bid ROW<auction BIGINT>,
  ts AS TO_TIMESTAMP_LTZ(`at`, 3),
  WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH (${kafka});

CREATE VIEW bids AS SELECT bid.auction, ts FROM events WHERE bid IS NOT NULL;

WITH counts AS (
  SELECT auction, COUNT(*) AS bids, window_start, window_end
  FROM TABLE(HOP(TABLE bids, DESCRIPTOR(ts), INTERVAL '2' SECOND, INTERVAL '10' SECOND))
  GROUP BY auction, window_start, window_end
)
SELECT c.window_end, c.bids, c.auction
FROM counts c
JOIN (SELECT MAX(bids) AS bids, window_start, window_end FROM counts GROUP BY window_start, window_end) most
  ON c.window_start = most.window_start AND c.window_end = most.window_end AND c.bids = most.bids;
