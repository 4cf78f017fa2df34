"""The review page in real browsers, against the real server and from disk. All tests share one study and one server."""
