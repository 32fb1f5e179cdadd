name: each group's rows, and what is left at the end
inputs:
  rows: |
    time:second,sym:symbol,n:long
    09:00:02,A,1
    09:00:03,B,2
    09:00:01,A,4
    09:00:04,A,8
    09:00:05,B,16
    09:00:06,A,32
    09:00:07,A,64
nodes: [{name: pairs, countWindow: {size: 2, groupBy: [sym], aggregates: [sum(n) AS n]}}]
output: |
  windowStart:long,windowEnd:long,sym:symbol,n:long
  0,2,A,5
  0,2,B,18
  2,4,A,40
  4,5,A,64
---
name: windows that overlap, of which only the earliest is given at the end
nodes: [{name: fours, countWindow: {size: 4, frequency: 2, aggregates: [sum(n) AS n]}}]
output: |
  windowStart:long,windowEnd:long,n:long
  0,4,15
  2,6,60
  4,7,112
---
name: a size that is no multiple of the frequency, with times for bounds
nodes: [{name: threes, countWindow: {size: 3, frequency: 2, timeColumn: time, aggregates: [sum(n) AS n]}}]
output: |
  windowStart:timespan,windowEnd:timespan,n:long
  09:00:01,09:00:03,7
  09:00:01,09:00:05,28
  09:00:05,09:00:07,112
---
name: its own rows, with gaps between the windows
nodes: [{name: pairs, countWindow: {size: 2, frequency: 4}}, {name: only, map: {columns: [windowStart, n]}}]
output: |
  windowStart:long,n:long
  0,1
  0,2
  4,16
  4,32
---
name: no size
nodes: [{name: pairs, countWindow: {size: 0}}]
error: "size: node `pairs`: must be from 1"
