name: tells two classes apart, and rejects a third
inputs:
  rows: |
    x:float,y:long
    -2,0
    2,1
    -3,0
    3,1
    -1,0
    1,1
    0,2
    -4,
    4,
nodes:
  - {name: model, logisticRegression: {features: [x], target: y, as: up}}
  - {name: unknown, filter: {where: y IS NULL}}
  - {name: only, map: {columns: [x, up, abs(up_probability - 0.5) > 0.3 AS sure]}}
output: |
  x:float,up:boolean,sure:boolean
  -4,f,t
  4,t,t
rejected: ["has a target that is not 0, 1, true or false"]
---
name: a feature that is text
nodes: [{name: model, logisticRegression: {features: ["'a'"], target: y}}]
error: "node `model`: `'a'` must be a number or a boolean"
