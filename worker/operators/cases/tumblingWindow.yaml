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
---
name: times before 1970, and an end that is not in its window
inputs:
  rows: |
    time:timestamp,n:long
    1969-12-31T23:58:59.999999999Z,1
    1969-12-31T23:59:00Z,2
    1969-12-31T23:59:59.999999999Z,4
    ,8
    1970-01-01T00:00:00Z,
nodes: [{name: minute, tumblingWindow: {timeColumn: time, period: 1m, aggregates: [sum(n) AS n]}}]
output: |
  windowStart:timestamp,windowEnd:timestamp,n:long
  1969-12-31T23:58:00Z,1969-12-31T23:59:00Z,1
  1969-12-31T23:59:00Z,1970-01-01T00:00:00Z,6
  1970-01-01T00:00:00Z,1970-01-01T00:01:00Z,
rejected: [has no time]
---
name: a row from 2200 makes no other late
inputs:
  rows: |
    time:timestamp,n:long
    2026-03-02T09:00:00Z,1
    2200-01-01T00:00:00Z,2
    2026-03-02T09:00:30Z,4
    2026-03-02T09:01:00Z,8
nodes: [{name: minute, tumblingWindow: {timeColumn: time, period: 1m, aggregates: [sum(n) AS n]}}]
output: |
  windowStart:timestamp,n:long
  2026-03-02T09:00:00Z,5
  2026-03-02T09:01:00Z,8
  2200-01-01T00:00:00Z,2
---
name: passthrough puts a late row in the earliest open window
inputs:
  rows: |
    time:second,n:long
    09:00:30,1
    09:00:10,2
    09:00:30,2
    09:01:00,8
    09:00:20,16
    09:02:00,32
nodes: [{name: minute, tumblingWindow: {timeColumn: time, period: 1m, passthrough: true, aggregates: [sum(n) AS n]}}]
output: |
  windowStart:timespan,n:long
  09:00:00,5
  09:01:00,24
  09:02:00,32
---
name: its own rows, sorted
nodes: [{name: minute, tumblingWindow: {timeColumn: time, period: 1m, lateness: 1m, sort: true}}]
output: |
  windowStart:timespan,time:second,n:long
  09:00:00,09:00:10,2
  09:00:00,09:00:20,16
  09:00:00,09:00:30,1
  09:00:00,09:00:30,2
  09:01:00,09:01:00,8
  09:02:00,09:02:00,32
---
name: aggregates with DISTINCT, FILTER and ORDER BY
nodes:
  - name: hour
    tumblingWindow:
      timeColumn: time
      period: 1h
      aggregates: [sum(DISTINCT n) AS kinds, count(*) FILTER (WHERE n > 2) AS large, array_agg(n ORDER BY n DESC) AS sizes]
output: |
  kinds:long,large:long,sizes:list(long)
  59,3,32 16 8 2 2 1
---
name: a window after a window
nodes:
  - {name: minute, tumblingWindow: {timeColumn: time, period: 1m, lateness: 1m, aggregates: [sum(n) AS n]}}
  - {name: longer, tumblingWindow: {timeColumn: windowStart, period: 2m, aggregates: [max(n) AS most, count(*) AS bars]}}
output: |
  windowStart:timespan,most:long,bars:long
  09:00:00,21,2
  09:02:00,32,1
---
name: rows that a buffer has held back are not late
nodes:
  - {name: scale, minMaxScale: {columns: [n], bufferSize: 100}}
  - {name: minute, tumblingWindow: {timeColumn: time, period: 1m, lateness: 1m, aggregates: [max(n) * 31 AS most]}}
output: |
  windowStart:timespan,most:float
  09:00:00,15
  09:01:00,7
  09:02:00,31
---
name: no rows give no window
nodes: [{name: none, filter: {where: n < 0}}, {name: minute, tumblingWindow: {timeColumn: time, period: 1m, aggregates: [count(*) AS n]}}]
output: n:long
---
name: a column that is no time
nodes: [{name: minute, tumblingWindow: {timeColumn: n, period: 1m}}]
error: "node `minute`: `n` is a long, and must be a date or a time"
---
name: a wrong column
nodes: [{name: minute, tumblingWindow: {timeColumn: time, period: 1m, aggregates: [sum(n * m) AS n]}}]
error: "node `minute`: at character 9: the input has no column `m`"
