name: its usual statistics, for each group
inputs:
  rows: |
    sym:symbol,x:long
    A,1
    A,2
    B,
    A,
    A,2
    A,7
nodes: [{name: stats, describe: {columns: [x], groupBy: [sym]}}]
anyOrder: true
output: |
  sym:symbol,length_x:long,numNull_x:long,average_x:float,sampleStd_x:float,minimum_x:long,median_x:float,maximum_x:long
  A,5,1,3,2.7080128,1,2,7
  B,1,1,,,,,
---
name: its spreads
nodes: [{name: stats, describe: {columns: [x], stats: [range, sampleVar, populationVar, populationStd, standardError, skew]}}]
output: |
  range_x:long,sampleVar_x:float,populationVar_x:float,populationStd_x:float,standardError_x:float,skew_x:float
  6,7.3333333,5.5,2.3452079,1.3540064,1.8128029
---
name: its counts and percentiles
nodes: [{name: stats, describe: {columns: [x], stats: [total, numDistinct, numInfinity, mode, quartiles, frequency], percentiles: [0.9, 0.995]}}]
output: |
  total_x:long,numDistinct_x:long,numInfinity_x:long,mode_x:long,quartiles_x:list(float),frequency_x:string,p90_x:float,p99_5_x:float
  12,3,0,2,1.75 2 3.25,"{""1"":1,""2"":2,""7"":1}",5.5,6.925
---
name: each window
nodes: [{name: threes, countWindow: {size: 3}}, {name: stats, describe: {columns: [sym, x], stats: [maximum]}}]
output: |
  windowStart:long,maximum_sym:symbol,maximum_x:long
  0,B,2
  3,A,7
---
name: text has no average
nodes: [{name: stats, describe: {columns: [sym], stats: [average]}}]
error: "node `stats`: `sym` is a symbol, and must be a number"
