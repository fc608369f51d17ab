//! Reads an AdmissionReview, borrowing from its body and building no tree.

use std::borrow::Cow;

use sonic_rs::JsonValueTrait;

use super::{cursor::Cursor, fault::Fault};
use crate::{
    compare::Json,
    engine::{Operation, RequestDetails, Target, Write, Writer},
};

/// The API server's are 36 bytes. The uid is echoed, so it must not be of any length.
const MAX_UID: usize = 256;

/// The parts of a request that are used. What is absent, or comes after a fault, is empty.
#[derive(Default)]
pub struct Review<'a> {
    pub uid: Cow<'a, str>,
    pub dry_run: bool,
    group: Cow<'a, str>,
    resource: Cow<'a, str>,
    subresource: Cow<'a, str>,
    namespace: Cow<'a, str>,
    name: Cow<'a, str>,
    operation: Cow<'a, str>,
    user: Cow<'a, str>,
    field_manager: Cow<'a, str>,
    new: Option<Json<'a>>,
    old: Option<Json<'a>>,
}

impl<'a> Review<'a> {
    /// Reads as much of `body` as it can. With no fault, there is a uid.
    pub fn parse(body: &'a [u8]) -> (Self, Option<Fault>) {
        let mut review = Self::default();
        let mut fault = review.read(Cursor::new(body)).err();
        if fault.is_some()
            && review.uid.is_empty()
            && let Ok(uid) = sonic_rs::get(body, ["request", "uid"])
        {
            review.uid = uid.as_str().unwrap_or_default().to_owned().into();
        }
        if review.uid.is_empty() || review.uid.len() > MAX_UID {
            review.uid = Cow::default();
            fault.get_or_insert(Fault::Shape("request.uid"));
        }
        (review, fault)
    }

    pub fn writer(&self) -> Writer<'_> {
        Writer {
            user: &self.user,
            field_manager: Some(&*self.field_manager).filter(|name| !name.is_empty()),
            user_agent: None,
        }
    }

    pub fn target(&self) -> Target<'_> {
        Target {
            group: &self.group,
            resource: &self.resource,
            subresource: &self.subresource,
            namespace: &self.namespace,
            name: &self.name,
        }
    }

    pub fn is_delete(&self) -> bool {
        self.operation == "DELETE"
    }

    /// What the engine is to judge; `None` for a CONNECT, which writes nothing.
    pub fn write(&self) -> Result<Option<Write<'_>>, Fault> {
        let new = || self.new.clone().ok_or(Fault::Shape("request.object"));
        let old = || self.old.clone().ok_or(Fault::Shape("request.oldObject"));
        let operation = match &*self.operation {
            "CREATE" => Operation::Create { new: new()? },
            "UPDATE" => Operation::Update { old: old()?, new: new()? },
            "DELETE" => Operation::Delete { old: old()? },
            "CONNECT" => return Ok(None),
            _ => return Err(Fault::Shape("request.operation")),
        };
        if self.resource.is_empty() {
            return Err(Fault::Shape("request.resource"));
        }
        Ok(Some(Write {
            writer: self.writer(),
            target: self.target(),
            operation,
            dry_run: self.dry_run,
            details: RequestDetails::default(),
        }))
    }

    fn read(&mut self, mut cursor: Cursor<'a>) -> Result<(), Fault> {
        cursor.members("request", |cursor, key| match key {
            "request" => cursor.members("request", |cursor, key| self.read_member(cursor, key)),
            _ => cursor.skip(),
        })?;
        cursor.finish()
    }

    fn read_member(&mut self, cursor: &mut Cursor<'a>, key: &str) -> Result<(), Fault> {
        match key {
            "uid" => self.uid = cursor.string("request.uid")?,
            "subResource" => self.subresource = cursor.string("request.subResource")?,
            "namespace" => self.namespace = cursor.string("request.namespace")?,
            "name" => self.name = cursor.string("request.name")?,
            "operation" => self.operation = cursor.string("request.operation")?,
            "resource" => {
                [self.group, self.resource] = cursor.strings("request.resource", ["group", "resource"])?;
            }
            "userInfo" => [self.user] = cursor.strings("request.userInfo", ["username"])?,
            "options" => {
                [self.field_manager] = cursor.strings("request.options", ["fieldManager"])?;
            }
            "dryRun" => {
                let value = cursor.value()?;
                let flag = value.text().parse().ok().or(value.is_null().then_some(false));
                self.dry_run = flag.ok_or(Fault::Shape("request.dryRun"))?;
            }
            "object" => self.new = object(cursor, self.old.as_ref())?,
            "oldObject" => self.old = object(cursor, self.new.as_ref())?,
            _ => cursor.skip()?,
        }
        Ok(())
    }
}

/// Takes an object. In a no-op it has the very bytes of its `twin`, and needs no second parse.
fn object<'a>(cursor: &mut Cursor<'a>, twin: Option<&Json<'a>>) -> Result<Option<Json<'a>>, Fault> {
    if let Some(twin) = twin
        && cursor.eat(twin.text().as_bytes())
    {
        return Ok(Some(twin.clone()));
    }
    Ok(Some(cursor.value()?).filter(Json::is_object))
}

#[cfg(test)]
mod tests {
    use kube::core::{DynamicObject, admission};
    use serde_json::Value;

    use super::*;

    const SAMPLES: [&str; 3] = [
        include_str!("../../examples/reviews/no-op-update.json"),
        include_str!("../../examples/reviews/delete.json"),
        include_str!("../../examples/reviews/create.json"),
    ];

    fn assert_agrees_with_kube(text: &str) {
        let theirs: admission::AdmissionReview<DynamicObject> = serde_json::from_str(text).unwrap();
        let theirs = theirs.request.unwrap();
        let (ours, fault) = Review::parse(text.as_bytes());
        assert_eq!(fault, None);
        assert_eq!(ours.uid, theirs.uid);
        assert_eq!(ours.group, theirs.resource.group);
        assert_eq!(ours.resource, theirs.resource.resource);
        assert_eq!(ours.subresource, theirs.sub_resource.unwrap_or_default());
        assert_eq!(ours.namespace, theirs.namespace.unwrap_or_default());
        assert_eq!(ours.name, theirs.name);
        assert_eq!(ours.user, theirs.user_info.username.unwrap());
        assert_eq!(ours.dry_run, theirs.dry_run);
        let operation = serde_json::to_value(theirs.operation).unwrap();
        assert_eq!(*ours.operation, operation);
        let options = theirs.options.unwrap().0;
        let manager = options["fieldManager"].as_str();
        assert_eq!(ours.writer().field_manager, manager);
        let tree = |json: Option<Json>| json.map(|json| serde_json::from_str(json.text()).unwrap());
        assert_eq!(tree(ours.new), theirs.object);
        assert_eq!(tree(ours.old), theirs.old_object);
    }

    #[test]
    fn reads_what_kubes_own_types_read() {
        for sample in SAMPLES {
            assert_agrees_with_kube(sample);
            assert_agrees_with_kube(&sample.replace('\n', "\r\n"));
            let mut tree: Value = serde_json::from_str(sample).unwrap();
            tree["request"]["userInfo"]["username"] = "a \"quoted\"\n\\ name é".into();
            tree["request"]["subResource"] = "status".into();
            tree["request"]["dryRun"] = true.into();
            assert_agrees_with_kube(&tree.to_string().replace("\"name\"", "\"n\\u0061me\""));
        }
    }

    #[test]
    fn every_truncation_is_a_fault_and_keeps_a_uid_that_arrived() {
        let text = SAMPLES[0].trim_end();
        let uid = Review::parse(text.as_bytes()).0.uid;
        let uid_end = text.find(&*uid).unwrap() + uid.len() + 1;
        for length in 0..text.len() {
            let (review, fault) = Review::parse(&text.as_bytes()[..length]);
            assert!(fault.is_some(), "{length}");
            assert_eq!(review.uid == uid, length >= uid_end, "{length}");
        }
    }
}
