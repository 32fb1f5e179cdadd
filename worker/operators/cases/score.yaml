name: the errors so far, in which a row with a null takes no part
inputs:
  rows: |
    y:float,prediction:float
    1,
    1,2
    5,2
    3,3
nodes:
  - {name: mse, score: {target: y, metric: mse}}
  - {name: rmse, score: {target: y, metric: rmse, as: rmse}}
  - {name: mae, score: {target: y, metric: mae, as: mae}}
  - {name: r2, score: {target: y, metric: r2, as: r2}}
output: |
  y:float,prediction:float,score:float,rmse:float,mae:float,r2:float
  1,,,,,
  1,2,1,1,1,
  5,2,5,2.236068,2,-0.25
  3,3,3.3333333,1.8257419,1.3333333,-0.25
---
name: the scores of labels
inputs:
  rows: |
    y:symbol,guess:symbol
    up,up
    down,up
    up,down
    up,down
nodes:
  - {name: accuracy, score: {target: y, prediction: guess, metric: accuracy, groupBy: [guess]}}
  - {name: precision, score: {target: y = 'up', prediction: guess = 'up', metric: precision, as: precision}}
  - {name: recall, score: {target: y = 'up', prediction: guess = 'up', metric: recall, as: recall}}
  - {name: f1, score: {target: y = 'up', prediction: guess = 'up', metric: f1, as: f1}}
output: |
  y:symbol,guess:symbol,score:float,precision:float,recall:float,f1:float
  up,up,1,1,1,1
  down,up,0.5,0.5,1,0.6666667
  up,down,0,0.5,0.5,0.5
  up,down,0,0.5,0.3333333,0.4
---
name: text has no error
nodes: [{name: check, score: {target: y, prediction: guess, metric: mse}}]
error: "node `check`: `y` must be a number or a boolean"
