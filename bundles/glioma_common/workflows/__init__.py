"""The run ids and the Python calls, made of the parts that a config wires together."""
