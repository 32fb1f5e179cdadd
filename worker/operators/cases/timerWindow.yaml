name: the rows that arrive in each period
inputs:
  rows: |
    sym:symbol,n:long
    A,1
    B,2
    --- 59s
    A,4
    --- 60s
    A,8
    --- 200s
    B,16
nodes: [{name: minute, timerWindow: {period: 1m, groupBy: [sym], aggregates: [sum(n) AS n]}}]
anyOrder: true
output: |
  windowStart:timestamp,windowEnd:timestamp,sym:symbol,n:long
  2027-01-01T00:00:00Z,2027-01-01T00:01:00Z,A,5
  2027-01-01T00:00:00Z,2027-01-01T00:01:00Z,B,2
  2027-01-01T00:01:00Z,2027-01-01T00:02:00Z,A,8
  2027-01-01T00:03:00Z,2027-01-01T00:04:00Z,B,16
---
name: countTrigger gives a window in parts
nodes: [{name: minute, timerWindow: {period: 1m, countTrigger: 2}}, {name: total, sql: {query: "SELECT min(windowStart) AS start, sum(n) AS n FROM input"}}]
output: |
  start:timestamp,n:long
  2027-01-01T00:00:00Z,3
  2027-01-01T00:00:00Z,4
  2027-01-01T00:01:00Z,8
  2027-01-01T00:03:00Z,16
---
name: a trigger of no rows
nodes: [{name: minute, timerWindow: {period: 1m, countTrigger: 0}}]
error: "countTrigger: node `minute`: must be from 1"
