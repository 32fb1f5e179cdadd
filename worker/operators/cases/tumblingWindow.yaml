name: bars for each symbol, with a row out of order and one that is late
inputs:
  trades: |
    time:timestamp,sym:symbol,price:float,size:long
    2026-03-02T09:00:10Z,A,10,1
    2026-03-02T09:00:20Z,B,50,2
    2026-03-02T09:01:03Z,A,13,1
    2026-03-02T09:00:05Z,A,8,3
    2026-03-02T09:01:05Z,A,12,1
    2026-03-02T09:00:59Z,A,99,1
    2026-03-02T09:01:05Z,A,14,2
    2026-03-02T09:05:00Z,B,51,1
nodes:
  - name: bars
    tumblingWindow:
      timeColumn: time
      period: 1m
      lateness: 5s
      groupBy: [sym]
      aggregates:
        - first_value(price ORDER BY time) AS open
        - last_value(price ORDER BY time) AS close
        - sum(price * size) / sum(size) AS vwap
output: |
  windowStart:timestamp,windowEnd:timestamp,sym:symbol,open:float,close:float,vwap:float
  2026-03-02T09:00:00Z,2026-03-02T09:01:00Z,A,8,10,8.5
  2026-03-02T09:00:00Z,2026-03-02T09:01:00Z,B,50,50,50
  2026-03-02T09:01:00Z,2026-03-02T09:02:00Z,A,13,14,13.25
  2026-03-02T09:05:00Z,2026-03-02T09:06:00Z,B,51,51,51
rejected: ["is late: the watermark had reached 2026-03-02T09:01:00Z"]
