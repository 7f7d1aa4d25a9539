"""The peers of a count over HTTP: FastAPI routes with our models that do nothing, or ask DuckDB.

Usage: python -m benchmarks.peer_service PORT [PARQUET]
"""

import sys
import threading

import duckdb
import uvicorn
from fastapi import FastAPI

from tallytree_schemas.counts import CountQuery, CountResult

app = FastAPI(telemetry={"tracing": False, "metrics": False, "logs": False})
db = duckdb.connect()
cursors = threading.local()


@app.post("/empty/{name}/count")
async def empty(name: str, query: CountQuery) -> CountResult:
    return CountResult(count=0, version=1)


@app.post("/duckdb/{name}/count")
def counted(name: str, query: CountQuery) -> CountResult:
    if not hasattr(cursors, "own"):
        cursors.own = db.cursor()
    sql = "SELECT count(*) FROM t WHERE " + " AND ".join(f'"{column}" = ?' for column in query.where)
    return CountResult(count=cursors.own.execute(sql, list(query.where.values())).fetchone()[0], version=1)


if __name__ == "__main__":
    if sys.argv[2:]:
        db.execute("CREATE TABLE t AS FROM read_parquet(?)", [sys.argv[2]])
    uvicorn.run(app, port=int(sys.argv[1]), log_level="warning", access_log=False, proxy_headers=False)
