-- New users.
CREATE TABLE events (
  `at` BIGINT,
  person ROW<id BIGINT, name STRING>,
  auction ROW<seller BIGINT>,
  ts AS TO_TIMESTAMP_LTZ(`at`, 3),
  WATERMARK FOR ts AS ts - INTERVAL '4' SECOND
) WITH (${kafka});

CREATE VIEW people AS SELECT person.id, person.name, ts FROM events WHERE person IS NOT NULL;
CREATE VIEW auctions AS SELECT auction.seller, ts FROM events WHERE auction IS NOT NULL;

SELECT p.id, p.name, p.window_start
FROM (SELECT * FROM TABLE(TUMBLE(TABLE people, DESCRIPTOR(ts), INTERVAL '10' SECOND))) p
JOIN (
  SELECT seller, window_start, window_end
  FROM TABLE(TUMBLE(TABLE auctions, DESCRIPTOR(ts), INTERVAL '10' SECOND))
  GROUP BY seller, window_start, window_end
) a ON p.id = a.seller AND p.window_start = a.window_start AND p.window_end = a.window_end;
