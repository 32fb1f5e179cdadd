name: all of each group's rows
inputs:
  rows: |
    day:date,sym:symbol,n:long
    2026-03-02,A,1
    1969-12-31,A,2
    2026-03-03,,4
    2026-03-04,A,8
nodes: [{name: all, globalWindow: {groupBy: [sym], aggregates: [sum(n) AS total, last_value(n) AS last]}}]
anyOrder: true
output: |
  windowStart:long,windowEnd:long,sym:symbol,total:long,last:long
  0,3,A,11,8
  0,1,,4,4
---
name: with countTrigger, and times for bounds
nodes: [{name: all, globalWindow: {countTrigger: 3, timeColumn: day, aggregates: [sum(n) AS n]}}]
output: |
  windowStart:timestamp,windowEnd:timestamp,n:long
  1969-12-31T00:00:00Z,2026-03-03T00:00:00Z,7
  2026-03-04T00:00:00Z,2026-03-04T00:00:00Z,8
---
name: a sum never wraps
nodes: [{name: all, globalWindow: {aggregates: [sum(9000000000000000000 + n) AS n]}}]
error: "all: a sum is too large for its type"
---
name: no rows give no window
inputs: {rows: "n:long"}
nodes: [{name: all, globalWindow: {aggregates: [count(*) AS n]}}]
output: n:long
