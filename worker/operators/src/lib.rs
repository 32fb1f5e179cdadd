//! The nodes that transform and encode rows.
//!
//! Each is an optional transform, an optional operator and another optional transform, and most of its work is done by
//! what is in `sql` and `state`.

mod encode;
mod functions;
mod learning;
mod merge;
mod planned;
pub mod python;
mod rolling;
mod sql;
mod state;
mod statistics;
mod strings;
mod transforms;
mod windows;

pub use encode::Encode;
pub use learning::Prediction;
pub use planned::{Gives, Input, Planned, Stateful};
pub use transforms::ApplySchema;
use weir_crds::{Diagnostic, node::NodeKind};

/// Plans a node that needs nothing from outside. It has as many inputs as its kind takes.
pub fn plan(kind: &NodeKind, inputs: &[Input]) -> Result<Planned, Diagnostic> {
    use NodeKind::*;
    let input = &inputs[0];
    match kind {
        Map(options) => functions::map(&options.columns, input),
        Filter(options) => functions::filter(options.condition.as_deref().unwrap_or_default(), input),
        Sql(options) => functions::sql(options, input),
        Merge(options) => merge::plan(options, input, &inputs[1]),
        Union(_) => functions::union(inputs),
        Split(_) => Ok(Planned::unchanged(input)),
        KeyBy(options) => functions::key_by(options, input),
        Reduce(options) => windows::reduce(options, input),
        Accumulate(options) => windows::accumulate(options, input),
        Rolling(options) => rolling::plan(options, input),
        TumblingWindow(options) => windows::tumbling(options, input),
        SlidingWindow(options) => windows::sliding(options, input),
        SessionWindow(options) => windows::session(options, input),
        CountWindow(options) => windows::count(options, input),
        TimerWindow(options) => windows::timer(options, input),
        GlobalWindow(options) => windows::global(options, input),
        RenameColumns(options) => transforms::rename(options, input),
        Fill(options) => transforms::fill(options, input),
        ReplaceNull(options) => transforms::replace_null(options, input),
        ReplaceInfinity(options) => transforms::replace_infinity(options, input),
        TimeSplit(options) => transforms::time_split(options, input),
        Deduplicate(options) => transforms::deduplicate(options, input),
        ToUppercase(options) => strings::upper(options, input),
        ToLowercase(options) => strings::lower(options, input),
        Trim(options) => strings::trim(options, input),
        ReplaceText(options) => strings::replace(options, input),
        SplitText(options) => strings::split(options, input),
        ExtractText(options) => strings::extract(options, input),
        Describe(options) => statistics::describe(options, input),
        Sma(options) => statistics::sma(options, input),
        Ema(options) => statistics::ema(options, input),
        Twa(options) => statistics::twa(options, input),
        Standardize(options) => learning::standardize(options, input),
        MinMaxScale(options) => learning::min_max_scale(options, input),
        OneHot(options) => learning::one_hot(options, input),
        LabelEncode(options) => learning::label_encode(options, input),
        FeatureHash(options) => learning::feature_hash(options, input),
        DropConstant(options) => learning::drop_constant(options, input),
        LinearRegression(options) => learning::linear(options, input),
        LogisticRegression(options) => learning::logistic(options, input),
        SequentialKMeans(options) => learning::k_means(options, input),
        Score(options) => learning::score(options, input),
        _ => Err(Diagnostic::new("", "takes no rows")),
    }
}
