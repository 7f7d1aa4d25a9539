"""Ordinary use leaves nothing in the service's log to worry its owner."""

from tests.support.processes import Service


def test_ordinary_requests_log_no_warning(tmp_path):
    with Service(tmp_path) as service, service.http() as http:
        http.put("/v1/datasets/t", content=b"x,y\na,1\nb,2\n").raise_for_status()
        http.post("/v1/datasets/t/count", json={"where": {"x": "a"}}).raise_for_status()
        http.get("/openapi.json").raise_for_status()
        assert "Warning" not in service.output
