name: numbers each row's nearest cluster
inputs:
  rows: |
    x:float,y:float
    0,0
    10,10
    1,0
    9,10
    0,1
    11,
nodes: [{name: model, sequentialKMeans: {features: [x, y], k: 2}}]
output: |
  x:float,y:float,cluster:int
  0,0,0
  10,10,1
  1,0,0
  9,10,1
  0,1,0
  11,,1
---
name: no clusters
nodes: [{name: model, sequentialKMeans: {features: [x], k: 0}}]
error: "node `model`: must be from 1 to 256"
