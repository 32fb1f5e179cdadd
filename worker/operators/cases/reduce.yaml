name: aggregates each batch for each group
inputs:
  trades: |
    sym:symbol,size:long
    A,1
    B,
    A,2
    ---
    A,4
nodes: [{name: totals, reduce: {groupBy: [sym], aggregates: [sum(size) AS total, count(*) AS n]}}]
anyOrder: true
output: |
  sym:symbol,total:long,n:long
  A,3,2
  B,,1
  A,4,1
---
name: or each whole window
nodes: [{name: threes, countWindow: {size: 3}}, {name: totals, reduce: {aggregates: [max(size) - min(size) AS spread]}}]
output: |
  windowStart:long,windowEnd:long,spread:long
  0,3,1
  3,4,0
---
name: a column outside any aggregate
nodes: [{name: totals, reduce: {aggregates: [size + 1 AS more]}}]
error: "node `totals`: "
---
name: a wrong type
nodes: [{name: totals, reduce: {aggregates: [1 + avg(sym) AS mean]}}]
error: "node `totals`: at character 5: `avg(sym)`"
