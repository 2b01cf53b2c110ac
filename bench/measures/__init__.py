"""The measurements that costs.py offers. Each prints its method and a table."""
