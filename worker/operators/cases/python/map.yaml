name: a chain in which columns pass as they are, through pandas, Polars and the global code
inputs:
  trades: |
    time:timestamp,price:float,size:long
    1969-12-31T23:59:59.999999999Z,1.5,2
    2026-03-02T09:00:00Z,,3
    2026-03-02T09:00:01Z,4,1
spec:
  globalCode: |
    import polars as pl
    FEE = 1
nodes:
  - name: value
    map:
      python: |
        def value(trades):
            frame = trades.to_pandas()
            return frame.assign(value=frame.price * frame["size"])
  - name: net
    map:
      python: |
        def net(trades):
            return pl.from_arrow(trades).select("time", net=pl.col("value") - FEE)
output: |
  time:timestamp,net:float
  1969-12-31T23:59:59.999999999Z,2
  2026-03-02T09:00:00Z,
  2026-03-02T09:00:01Z,3
---
name: an exception names its node and line
nodes:
  - name: value
    map:
      python: |
        def value(trades):
            return 1 / 0
error: "line 2 of `value`: ZeroDivisionError"
---
name: code with no function
nodes: [{name: value, map: {python: x = 1}}]
error: must define a function
