name: in a diamond before a window, neither side makes the other late
inputs:
  trades: |
    time:second,side:symbol,size:long
    09:00:01,sell,1
    09:00:02,buy,10
    09:01:01,buy,20
    09:01:02,sell,2
    09:02:00,,99
    09:02:01,buy,40
    09:03:00,sell,4
nodes:
  - {name: both, split: {}}
  - {name: buys, filter: {where: side = 'buy'}}
  - {name: sells, inputs: [both], filter: {where: side = 'sell'}}
  - {name: signed, map: {columns: ["*", -size AS size]}}
  - {name: all, inputs: [buys, signed], union: {}}
  - {name: minute, tumblingWindow: {timeColumn: time, period: 1m, aggregates: [sum(size) AS net]}}
output: |
  windowStart:timespan,net:long
  09:00:00,9
  09:01:00,18
  09:02:00,40
  09:03:00,-4
---
name: a side that gives nothing, and one that holds its rows back
nodes:
  - {name: both, split: {}}
  - {name: none, filter: {where: size < 0}}
  - {name: held, inputs: [both], replaceNull: {columns: [size], bufferSize: 5}}
  - {name: all, inputs: [none, held, both], union: {}}
  - {name: window, tumblingWindow: {timeColumn: time, period: 2m, aggregates: [sum(size) AS size]}}
output: |
  windowStart:timespan,size:long
  09:00:00,66
  09:02:00,286
---
name: a side that leads nowhere
nodes: [{name: both, split: {}}, {name: left, split: {}}, {name: right, inputs: [both], split: {}}]
error: nothing takes the output of `left`
---
name: a cycle
nodes: [{name: all, inputs: [trades, both], union: {}}, {name: both, split: {}}]
error: "these nodes form a cycle: all -> both -> all"
