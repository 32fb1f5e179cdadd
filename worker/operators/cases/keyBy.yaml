name: is the default group of each node after it, under a new name too
inputs:
  trades: |
    sym:symbol,size:long
    A,1
    B,10
    ,100
    A,3
    ,300
nodes:
  - {name: key, keyBy: {columns: [sym]}}
  - {name: mean, sma: {column: size, size: 2, as: mean}}
  - {name: rename, renameColumns: {columns: {sym: ticker}}}
  - {name: total, globalWindow: {aggregates: [sum(mean) AS total]}}
anyOrder: true
output: |
  ticker:symbol,total:float
  A,3
  B,10
  ,300
---
name: an empty groupBy turns it off
nodes: [{name: key, keyBy: {columns: [sym]}}, {name: total, globalWindow: {groupBy: [], aggregates: [sum(size) AS total]}}]
output: |
  total:long
  414
---
name: a wrong column
nodes: [{name: key, keyBy: {columns: [sim]}}]
error: "node `key`: the input has no column `sim`"
---
name: a key that a map has dropped
nodes:
  - {name: key, keyBy: {columns: [sym]}}
  - {name: less, map: {columns: [size]}}
  - {name: mean, sma: {column: size, size: 2}}
error: "node `mean`: `keyBy` names `sym`, which the input no longer has"
