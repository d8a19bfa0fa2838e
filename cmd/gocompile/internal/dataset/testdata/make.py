"""Writes the same rows as JSON lines and, with pyarrow, as Parquet: python make.py"""

import json
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq


def main() -> None:
    user = {"role": "user", "content": "Why é?"}
    calls = [{"type": "function", "function": {"name": "f", "arguments": a}} for a in ({"z": 1, "a": [1.0, 2.5]}, {"m": True})]
    tool = {"type": "function", "function": {"name": "f", "grid": [[1, 2], [], [3]]}}
    rows = [
        {"id": 1, "messages": [user, {"role": "assistant", "content": "So."}], "system": "Be brief."},
        {"messages": [user, {"role": "assistant", "tool_calls": calls}, {"role": "tool", "content": "3"}], "tools": [tool]},
        {"messages": [user, {"role": "assistant", "content": "No."}], "label": False},
        {"input_ids": [1, 2, 3, 0], "attention_mask": [1, 1, 1, 0], "tools": []},
        {"text": "It is so."},
        {"messages": [user, {"role": "assistant", "content": "a", "weight": 0}, {"role": "assistant", "content": "b"}]},
    ]
    here = Path(__file__).parent
    (here / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    table = pa.Table.from_struct_array(pa.array(rows))
    pq.write_table(table, here / "rows.parquet", row_group_size=4, store_schema=False, write_statistics=False)


main()
