name: gives the totals so far of each batch's groups
inputs:
  trades: |
    sym:symbol,size:long
    A,1
    B,
    A,2
    ---
    A,2
    ---
    B,5
    A,7
nodes: [{name: totals, accumulate: {groupBy: [sym], aggregates: [sum(size) AS total, count(DISTINCT size) AS kinds]}}]
output: |
  sym:symbol,total:long,kinds:long
  A,3,2
  B,,0
  A,5,2
  B,5,1
  A,12,3
---
name: with no groups
nodes: [{name: totals, accumulate: {aggregates: [avg(size) AS mean, median(size * 1.0) AS middle]}}]
output: |
  mean:float,middle:float
  1.5,1.5
  1.6666667,2
  3.4,2
---
name: a wrong column
nodes: [{name: totals, accumulate: {aggregates: [sum(sise) AS total]}}]
error: "node `totals`: at character 5: the input has no column `sise`"
