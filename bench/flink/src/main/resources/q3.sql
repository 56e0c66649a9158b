-- Local item suggestion.
CREATE TABLE events (
  `at` BIGINT,
  person ROW<id BIGINT, name STRING, city STRING, state STRING>,
  auction ROW<id BIGINT, seller BIGINT, category INT>
) WITH (${kafka});

SELECT p.name, p.city, p.state, a.id
FROM (SELECT auction.id, auction.seller FROM events WHERE auction.category = 10) a
JOIN (SELECT person.id, person.name, person.city, person.state FROM events WHERE person.state IN ('OR', 'ID', 'CA')) p
  ON a.seller = p.id;
