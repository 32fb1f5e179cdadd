name: a whole gap ends a session, and a row behind the watermark is late
inputs:
  clicks: |
    time:second,user:symbol,n:long
    09:00:00,a,1
    09:00:09,a,2
    09:00:09,,4
    09:00:19,a,8
    09:00:15,a,16
    09:01:00,a,32
nodes: [{name: visits, sessionWindow: {timeColumn: time, gap: 10s, groupBy: [user], aggregates: [sum(n) AS n]}}]
anyOrder: true
output: |
  windowStart:timespan,windowEnd:timespan,user:symbol,n:long
  09:00:00,09:00:19,a,3
  09:00:09,09:00:19,,4
  09:00:19,09:00:29,a,8
  09:01:00,09:01:10,a,32
rejected: [is late]
---
name: a row out of order joins two sessions
nodes: [{name: visits, sessionWindow: {timeColumn: time, gap: 10s, lateness: 5s, aggregates: [sum(n) AS n]}}]
output: |
  windowStart:timespan,windowEnd:timespan,n:long
  09:00:00,09:00:29,31
  09:01:00,09:01:10,32
---
name: each session is one batch
nodes:
  - {name: visits, sessionWindow: {timeColumn: time, gap: 10s, lateness: 5s, groupBy: [user]}}
  - {name: count, sql: {query: SELECT sum(n) AS n FROM input}}
anyOrder: true
output: |
  n:long
  27
  4
  32
---
name: across 1970, with a row from 2200
inputs:
  clicks: |
    time:timestamp
    1969-12-31T23:59:55Z
    2200-01-01T00:00:00Z
    1970-01-01T00:00:01Z
nodes: [{name: visits, sessionWindow: {timeColumn: time, gap: 10s, aggregates: [count(*) AS n]}}]
output: |
  windowStart:timestamp,windowEnd:timestamp,n:long
  1969-12-31T23:59:55Z,1970-01-01T00:00:11Z,2
  2200-01-01T00:00:00Z,2200-01-01T00:00:10Z,1
---
name: a wrong group
nodes: [{name: visits, sessionWindow: {timeColumn: time, gap: 10s, groupBy: [user]}}]
error: "node `visits`: the input has no column `user`"
