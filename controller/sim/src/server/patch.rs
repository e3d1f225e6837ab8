//! Merge patches, and as much of strategic merge patches as pods need.

use serde_json::{Value, json};

/// The lists that a strategic patch merges, and the field that identifies their items.
const MERGE_KEYS: [(&str, &str); 2] = [("conditions", "type"), ("containers", "name")];

pub(super) fn apply(object: &mut Value, patch: &Value, is_strategic: bool) {
    let Value::Object(fields) = patch else { return *object = patch.clone() };
    if !object.is_object() {
        *object = json!({});
    }
    for (name, value) in fields {
        let merge_key = MERGE_KEYS.iter().find(|(list, _)| is_strategic && list == name);
        if let Some(list) = name.strip_prefix("$deleteFromPrimitiveList/") {
            let items = object.get_mut(list).and_then(Value::as_array_mut);
            items.into_iter().for_each(|items| items.retain(|item| !items_of(value).contains(item)));
        } else if value.is_null() {
            object.as_object_mut().map(|fields| fields.remove(name));
        } else if let Some((_, key)) = merge_key {
            let mut items = items_of(&object[name]).to_vec();
            for stated in items_of(value) {
                let position = items.iter().position(|item| item[key] == stated[key]).unwrap_or(items.len());
                items.resize(items.len().max(position + 1), Value::Null);
                apply(&mut items[position], stated, true);
            }
            object[name] = items.into();
        } else {
            apply(&mut object[name], value, is_strategic);
        }
    }
}

fn items_of(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}
