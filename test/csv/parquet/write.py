"""Writes the files in this folder. Needs: pip install pyarrow duckdb"""

import os
from decimal import Decimal

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

os.chdir(os.path.dirname(os.path.abspath(__file__)))
BARE = {"store_schema": False, "write_statistics": False}

scalars = {
    "i8": ([-128, 127], pa.int8()),
    "u32": ([0, 2**32 - 1], pa.uint32()),
    "i64": ([-(2**63), 2**53 + 1], pa.int64()),
    "u64": ([1, 2**64 - 1], pa.uint64()),
    "f32": ([0.1, float("-inf")], pa.float32()),
    "f64": ([0.1, float("nan")], pa.float64()),
    "d9": ([Decimal("-0.05"), Decimal("1234567.80")], pa.decimal128(9, 2)),
    "d38": ([Decimal("-1234567890123456789012345678.0123456789"), Decimal(0)], pa.decimal128(38, 10)),
    "text": (['é "q"\n😀', ""], pa.string()),
    "bin": ([b"\x00\xff", b""], pa.binary()),
    "flag": ([True, False], pa.bool_()),
    "day": ([-1, 19753], pa.date32()),
    "t_ms": ([1, 86399999], pa.time32("ms")),
    "t_ns": ([1999, 86399999999999], pa.time64("ns")),
    "ms": ([-1, 1706695200123], pa.timestamp("ms", "UTC")),
    "us": ([-1, 253402300799999999], pa.timestamp("us", "UTC")),
    "ns": ([-1, 1706695200123456789], pa.timestamp("ns", "UTC")),
    "wall": ([0, 1706695200123456], pa.timestamp("us")),
}
table = pa.table({name: pa.array(values + [None], kind) for name, (values, kind) in scalars.items()})
pq.write_table(table, "scalars.parquet", **BARE)
pq.write_table(
    table, "scalars-v2.parquet", data_page_version="2.0", use_dictionary=False, store_decimal_as_integer=True, **BARE
)
pq.write_table(table.select(["ns"]), "int96.parquet", use_deprecated_int96_timestamps=True, **BARE)

line = pa.struct([("id", pa.int64()), ("__proto__", pa.decimal128(5, 2)), ("a.b", pa.list_(pa.string()))])
nested = {
    "lines": pa.array([[{"id": 2**63 - 1, "__proto__": Decimal("1.50"), "a.b": ["é", None]}, None], [], None], pa.list_(line)),
    "tags": pa.array([[("__proto__", 1), ("é", None)], [], None], pa.map_(pa.string(), pa.int32())),
    "grid": pa.array([[[1], [], None], [[2, 3]], None], pa.list_(pa.list_(pa.int32()))),
}
pq.write_table(pa.table(nested), "nested.parquet", **BARE)

ids = pa.table({"id": pa.array(range(1, 101), pa.int64()), "name": [f"n{i % 7}" for i in range(1, 101)]})
for codec in ["none", "snappy", "gzip", "brotli", "zstd", "lz4"]:
    pq.write_table(ids, f"{codec}.parquet", compression=codec, row_group_size=60, write_page_checksum=True, **BARE)
deltas = {"id": "DELTA_BINARY_PACKED", "name": "DELTA_BYTE_ARRAY"}
pq.write_table(ids, "deltas.parquet", compression="none", use_dictionary=False, column_encoding=deltas, **BARE)

many = pa.table({"id": pa.array(range(1, 60001), pa.int64()), "pad": ["x" * 50] * 60000})
pq.write_table(
    many, "many.parquet", row_group_size=25000, use_dictionary=["pad"], column_encoding={"id": "DELTA_BINARY_PACKED"}, **BARE
)

bad = {"text": pa.array([b"ok", b"\xff", b"late"]).view(pa.string()), "day": pa.array([0, 0, 2**31 - 1], pa.date32())}
pq.write_table(pa.table(bad), "bad-values.parquet", **BARE)

duckdb.sql("""COPY (SELECT 7::INT AS id, '0f8fad5b-d9cb-469f-a165-70867728950e'::UUID AS uuid,
  '{"n": 12345678901234567890.10}'::JSON AS doc, INTERVAL '1 month 2 days 3.5 seconds' AS span,
  12.345::DECIMAL(18, 3) AS price, {'a': [1, 2], 'b': MAP {1: 'x'}} AS nest,
  TIMESTAMPTZ '2024-01-31 10:00:00.000001+00' AS "at") TO 'duckdb.parquet'""")
