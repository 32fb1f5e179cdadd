name: a row is in each window that covers it
inputs:
  rows: |
    time:timestamp,sym:symbol,n:long
    1969-12-31T23:59:55Z,A,1
    1970-01-01T00:00:04Z,B,2
    1970-01-01T00:00:05Z,A,4
    1970-01-01T00:01:00Z,A,8
nodes: [{name: slide, slidingWindow: {timeColumn: time, period: 10s, duration: 20s, groupBy: [sym], aggregates: [sum(n) AS n]}}]
anyOrder: true
output: |
  windowStart:timestamp,sym:symbol,n:long
  1969-12-31T23:59:40Z,A,1
  1969-12-31T23:59:50Z,A,5
  1969-12-31T23:59:50Z,B,2
  1970-01-01T00:00:00Z,A,4
  1970-01-01T00:00:00Z,B,2
  1970-01-01T00:00:50Z,A,8
  1970-01-01T00:01:00Z,A,8
---
name: a duration that is no multiple of the period
nodes: [{name: slide, slidingWindow: {timeColumn: time, period: 10s, duration: 15s, aggregates: [sum(n) AS n]}}]
output: |
  windowStart:timestamp,windowEnd:timestamp,n:long
  1969-12-31T23:59:50Z,1970-01-01T00:00:05Z,3
  1970-01-01T00:00:00Z,1970-01-01T00:00:15Z,6
  1970-01-01T00:00:50Z,1970-01-01T00:01:05Z,8
  1970-01-01T00:01:00Z,1970-01-01T00:01:15Z,8
---
name: a duration below the period
nodes: [{name: slide, slidingWindow: {timeColumn: time, period: 10s, duration: 5s}}]
error: "node `slide`: must be from `period` to 10000 times that"
---
name: its own rows, and one that is late for just one of its windows
inputs:
  rows: |
    time:second,n:long
    09:00:05,1
    09:00:10,2
    09:00:09,4
nodes: [{name: slide, slidingWindow: {timeColumn: time, period: 10s, duration: 20s}}]
output: |
  windowStart:timespan,time:second,n:long
  08:59:50,09:00:05,1
  09:00:00,09:00:05,1
  09:00:00,09:00:10,2
  09:00:10,09:00:10,2
rejected: [is late]
