//! The nodes that prepare features, learn from rows, and predict.

use crate::{Column, SecretRef, Setting};

learner!(Scale {
    /// The columns to scale, which become floats. The default is every number that is not in `groupBy`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
});

options!(OneHot {
    /// The column of categories.
    pub column: String,
    /// Each gives a column of 0 or 1, named as in `side_buy`. Give these, or `size`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub categories: Vec<String>,
    /// Learn up to this many categories, in the order that they come. The result is a list of this length, named as in `side_oneHot`.
    pub size: Option<u32>,
});

options!(LabelEncode {
    /// In each, a value becomes its number, from 0 in the order that values first come.
    pub columns: Vec<String>,
});

options!(FeatureHash {
    /// The columns to hash, as scikit-learn's `FeatureHasher` does a dictionary.
    pub columns: Vec<String>,
    /// The length of the list that is made, up to 1,024.
    pub size: u32,
    /// The name of that list. The default is `features`.
    #[serde(rename = "as")]
    pub output: Option<String>,
});

options!(DropConstant {
    /// Each is null for as long as it has had just one value. The default is every column.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub columns: Vec<String>,
    /// How many rows to hold back and look at, before any is passed on.
    #[serde(default = "super::count::<1000>")]
    pub buffer_size: u32,
});

learner!(Regression {
    /// Columns or SQL expressions: numbers, booleans, or lists of numbers. At most 256 values in all.
    pub features: Vec<String>,
    /// The column or expression to predict. A row in which it is null is predicted, and not learnt from.
    pub target: String,
    /// The name of the result. The default is `prediction`.
    #[serde(rename = "as")]
    pub output: Option<String>,
});

learner!(SequentialKMeans {
    /// As for `linearRegression`.
    pub features: Vec<String>,
    /// The number of clusters, up to 256.
    #[serde(default = "super::count::<3>")]
    pub k: u32,
    /// The name of the result. The default is `cluster`.
    #[serde(rename = "as")]
    pub output: Option<String>,
});

with_any_bucket!(options, Predict {
    /// An ONNX file: a path, or an object in any bucket. It is read when the unit starts.
    pub model: String,
    /// Columns or SQL expressions: numbers, booleans, or lists of numbers, in the order that the model takes them.
    pub features: Vec<String>,
    /// A new column for each of the model's outputs in turn, or for the one that `from` names. The default is a float named `prediction`.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub outputs: Vec<Column>,
});

choice!(Metric { Mse, Rmse, Mae, R2, Accuracy, Precision, Recall, F1 });

grouped!(Score {
    /// The column or SQL expression of true values.
    pub target: String,
    /// That of predicted ones. The default is `prediction`.
    pub prediction: Option<String>,
    /// What to measure, over all of a group's rows so far.
    pub metric: Metric,
    /// The name of the result. The default is `score`.
    #[serde(rename = "as")]
    pub output: Option<String>,
});
