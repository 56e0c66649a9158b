-- The plain load in SQL, for the sweep to try against the DataStream job.
CREATE TABLE orders (
  id BIGINT, customer INT, sku STRING, qty INT, price DECIMAL(10, 2), paid BOOLEAN, `at` TIMESTAMP_LTZ(3)
) WITH (${kafka}, 'json.timestamp-format.standard' = 'ISO-8601');

CREATE TABLE loaded (
  id BIGINT, customer INT, sku STRING, qty INT, price DECIMAL(10, 2), paid BOOLEAN, `at` TIMESTAMP(3)
) WITH ('connector' = 'jdbc', 'url' = '${url}', 'table-name' = '${table}', 'sink.buffer-flush.max-rows' = '${batch}');

INSERT INTO loaded SELECT id, customer, sku, qty, price, paid, CAST(`at` AS TIMESTAMP(3)) FROM orders;
