//! The schemas in `schemas/`, and what Terraform is told of them.

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Deserialize;
use serde_json::Value;
use tf_provider::schema as tf;

#[derive(Clone, Deserialize)]
pub struct Block {
    #[serde(default)]
    pub attributes: BTreeMap<String, Attribute>,
    #[serde(default)]
    pub block_types: BTreeMap<String, Nested>,
}

#[derive(Clone, Deserialize)]
pub struct Nested {
    pub block: Block,
    pub max_items: Option<usize>,
    #[serde(default)]
    pub force_new: bool,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Attribute {
    r#type: Value,
    required: bool,
    optional: bool,
    sensitive: bool,
    attribute_as_blocks: Option<Nested>,
    pub computed: bool,
    pub deprecated: bool,
    pub integer: bool,
    pub default: Option<Value>,
    pub allowed: Option<Allowed>,
    pub env: Option<String>,
    pub required_with: Vec<String>,
    pub force_new: bool,
    pub force_new_when: Option<ForceNewWhen>,
    pub diff_suppressed: bool,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum ForceNewWhen {
    MigrateIsFalse,
    NewValueDiffersFromId,
    BlockPresentBeforeAndAfter,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Allowed {
    pub any_of: Option<Vec<Allowed>>,
    pub each: Option<Box<Allowed>>,
    pub r#enum: Option<Vec<Value>>,
    pub ignore_case: bool,
    pub comma_separated_unique: Option<Vec<String>>,
    pub pattern: Option<String>,
    pub format: Option<Format>,
    pub min: Option<f64>,
    pub max: Option<f64>,
    pub min_length: Option<usize>,
    pub max_length: Option<usize>,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Format {
    GoDuration,
    HttpsUrl,
    IpAddress,
}

pub struct Schemas {
    pub provider: Block,
    pub vm: Block,
    pub container: Block,
    pub download_file: Block,
}

impl Schemas {
    pub fn load() -> Result<Self> {
        let recorded: Value = serde_json::from_str(include_str!("../schemas/recorded.json"))?;
        let others: Value = serde_json::from_str(include_str!("../schemas/unrecorded.json"))?;
        Ok(Self {
            provider: Block::parse(&recorded["provider"]["block"])?,
            vm: Block::parse(&recorded["resource"]["block"])?,
            container: Block::parse(&others["container"])?,
            download_file: Block::parse(&others["download_file"])?,
        })
    }
}

impl Block {
    fn parse(json: &Value) -> Result<Self> {
        let mut block = Self::deserialize(json)?;
        // Terraform lets only a legacy provider fill in defaults inside an attribute's value.
        // Served as a block, `network_device` has them, and looks the same in a plan.
        block.attributes.retain(|name, attribute| {
            let Some(nested) = attribute.attribute_as_blocks.take() else {
                return true;
            };
            block.block_types.insert(name.clone(), nested);
            false
        });
        Ok(block)
    }

    pub fn served(&self) -> tf::Schema {
        tf::Schema { version: 0, block: self.served_block() }
    }

    fn served_block(&self) -> tf::Block {
        let attributes = self.attributes.iter();
        let blocks = self.block_types.iter();
        tf::Block {
            attributes: attributes.map(|(name, attribute)| (name.clone(), attribute.served())).collect(),
            blocks: blocks
                .map(|(name, nested)| {
                    let block = nested.block.served_block();
                    (name.clone(), tf::NestedBlock::List(block))
                })
                .collect(),
            ..Default::default()
        }
    }
}

impl Attribute {
    fn served(&self) -> tf::Attribute {
        // For the same reason, an attribute with a default must be declared computed.
        let constraint = match (self.optional, self.computed || self.default.is_some()) {
            _ if self.required => tf::AttributeConstraint::Required,
            (true, true) => tf::AttributeConstraint::OptionalComputed,
            (true, false) => tf::AttributeConstraint::Optional,
            (false, _) => tf::AttributeConstraint::Computed,
        };
        tf::Attribute {
            attr_type: served_type(&self.r#type),
            constraint,
            sensitive: self.sensitive,
            ..Default::default()
        }
    }

    pub fn is_list(&self) -> bool {
        self.r#type[0] == "list"
    }
}

fn served_type(json: &Value) -> tf::AttributeType {
    match json.as_str() {
        Some("string") => tf::AttributeType::String,
        Some("number") => tf::AttributeType::Number,
        Some("bool") => tf::AttributeType::Bool,
        None if json[0] == "list" => tf::AttributeType::List(Box::new(served_type(&json[1]))),
        _ => panic!("the schema has a type that the stand-in cannot serve: {json}"),
    }
}
