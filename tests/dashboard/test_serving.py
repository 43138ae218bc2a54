import pytest


@pytest.mark.parametrize(
    ("path", "media_type"),
    [("/", "text/html"), ("/static/dashboard/main.js", "text/javascript")],
)
def test_the_page_and_its_files_may_load_nothing_from_elsewhere(server, path, media_type):
    headers = server.client.get(path).raise_for_status().headers
    policy = dict(each.split(" ", 1) for each in headers["content-security-policy"].split("; "))

    assert headers["content-type"].startswith(media_type)
    assert headers["cache-control"] == "no-cache"
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy["script-src"] == policy["style-src"] == policy["connect-src"] == "'self'"
    assert policy["require-trusted-types-for"] == "'script'"
