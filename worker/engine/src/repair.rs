//! Repairs a unit while it is not running, with what its readers can see.

use weir_crds::{Failure, Repair, RepairAnswer, RepairOutcome};
use weir_ledger::{Found, Ledger, Outlook, Source};

use crate::{Wiring, node::Holdings, supervise::Supervisor};

impl Supervisor {
    pub(crate) async fn repair(&mut self, repair: &Repair, wiring: &dyn Wiring) -> Result<RepairAnswer, Failure> {
        let (store, mut parts) = (wiring.log().await?, wiring.parts().await?);
        let is_direct = parts.outputs.iter().any(|output| output.direct);
        let mut outlook = Outlook { is_direct, unlogged: self.unlogged.clone(), ..Outlook::default() };
        outlook.lookups =
            self.settings.operators.iter().filter(|it| it.has_table).map(|it| it.node.to_string()).collect();
        for (number, (reader, intake)) in parts.readers.iter_mut().zip(&self.settings.intakes).enumerate() {
            let (tag, is_table) = ((number > 0).then(|| intake.reader.clone()), self.settings.is_table(number));
            match reader.holdings().await? {
                Holdings::Files(files) => {
                    let own = |found: Found| Found { source: Source { reader: tag.clone(), ..found.source }, ..found };
                    outlook.files.extend(files.into_iter().map(own));
                    outlook.listed.push(tag.clone());
                }
                Holdings::Unknown if !is_table => outlook.timeless = Some(intake.reader.clone()),
                Holdings::Timed | Holdings::Unknown => {}
            }
            outlook.tables.extend(is_table.then_some(tag));
        }
        let mut ledger = Ledger::claim(store, parts.destinations(), &self.worker, self.has_claimed).await?;
        self.has_claimed = true;
        self.history.set(ledger.history());
        let answer = ledger.repair(repair, outlook).await?;
        if answer.outcome == RepairOutcome::Repaired {
            tracing::warn!(unit = %self.settings.name, "{}", answer.message);
            self.show(ledger.terms(ledger.term().clone()), None);
        }
        Ok(answer)
    }
}
