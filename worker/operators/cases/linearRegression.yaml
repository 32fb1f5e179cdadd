name: predicts each row from those before it, and learns nothing from one with no target
inputs:
  rows: |
    id:long,x:float,y:float
    1,0,1
    1,1,3
    2,1,50
    1,10,
    1,2,8
    1,3,
    1,,
nodes: [{name: model, linearRegression: {features: [x], target: y, groupBy: [id]}}, {name: only, map: {columns: [id, prediction]}}]
# From (0, 1) and (1, 3) the line is 1 + 2x; with (2, 8) it is 0.5 + 3.5x, and the mean of x is 1.
output: |
  id:long,prediction:float
  1,
  1,1
  2,
  1,21
  1,5
  1,11
  1,4
---
name: learns from a buffer first, with expressions
nodes:
  - {name: one, filter: {where: id = 1 AND x < 3}}
  - {name: model, linearRegression: {features: [x * 2], target: y + 1, bufferSize: 3, as: fit}}
output: |
  id:long,x:float,y:float,fit:float
  1,0,1,1.5
  1,1,3,5
  1,2,8,8.5
---
name: a wrong column
nodes: [{name: model, linearRegression: {features: [x, 2 * z], target: y}}]
error: "features[1]: node `model`: at character 5: the input has no column `z`"
