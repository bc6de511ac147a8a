//! Snapshots of a cache that is large enough to have several segments, and to be searched in several windows.

use std::collections::BTreeMap;

use super::{for_each_seed, pick};

fn job(has_history: bool, max_delete_share: f64) -> String {
    let history = if has_history { "history = { current = 'live' }" } else { "" };
    format!(
        "input = {{ path = 'in.csv', types = {{ id = 'int', city = 'int' }} }}
         output = [{{ path = 'open.csv', cache = 'd', where = \"live = 'Y'\", columns = ['id', 'city'] }}]
         [[lookup]]
         name = 'd'
         source.types = {{ id = 'int', city = 'int', live = 'string' }}
         condition = 'id = id'
         cache = 'dynamic'
         insert_else_update = true
         delete_missing = true
         max_delete_share = {max_delete_share:?}
         {history}"
    )
}

#[test]
fn a_snapshot_counts_and_deletes_just_the_keys_that_it_lacks() {
    for_each_seed(4, |folder, random| {
        let (keys, has_history, mut cities) = (pick(random, &[40, 2000]), random.bool(), BTreeMap::new());
        for night in 0..5 {
            // A few keys move, go or come back, and a few come twice.
            let mut rows = Vec::new();
            for id in (0..keys).filter(|id| id % 37 != night) {
                let city = cities.get(&id).copied().filter(|_| random.u8(..10) > 0).unwrap_or(random.u32(..1000));
                rows.extend((random.u8(..20) > 0).then_some((id, city)));
            }
            let again = Vec::from_iter((0..4).map(|_| (pick(random, &rows).0, random.u32(..1000))));
            rows.extend(&again);
            random.shuffle(&mut rows);
            let lines = rows.iter().map(|(id, city)| format!("{id},{city},Y\n"));
            folder.write("in.csv", &format!("id,city,live\n{}", String::from_iter(lines)));
            let before = std::mem::replace(&mut cities, BTreeMap::<u32, u32>::from_iter(rows));
            let missing = before.keys().filter(|id| !cities.contains_key(id)).count();

            if missing > 0 {
                folder.write("job.toml", &job(has_history, 0.0));
                let error = folder.run("job.toml").unwrap_err().to_string();
                assert!(error.contains(&format!("lacks {missing} of the {} keys", before.len())), "{error}");
            }
            folder.warnings.lock().unwrap().clear();
            folder.write("job.toml", &job(has_history, 1.0));
            assert_eq!(folder.run("job.toml").unwrap().lookups[0].counts.deleted, missing as u64);
            folder.expect("open.csv", &Vec::from_iter(cities.iter().map(|(id, city)| format!("{id},{city}"))));
            let lowest = again.iter().map(|(id, _)| id).min().unwrap();
            let warnings = folder.warnings.lock().unwrap().join("\n");
            assert!(warnings.contains(&format!("4 rows repeat a key, as with id = {lowest};")), "{warnings}");
        }
    });
}
