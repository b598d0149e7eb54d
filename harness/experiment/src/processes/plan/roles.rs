//! `[roles]`.

use serde_json::json;
use skewlab_net::names::Directory;
use skewlab_net::{Problem, keys, names};

use crate::inputs::Inputs;
use crate::processes::keys::{PROCESS, Process, ROLES, Role};
use crate::timeline::{Declarations, Program};

/// Call it once the processes have been declared.
pub fn declare(inputs: &Inputs, declared: &mut Declarations) -> Result<(), Problem> {
    let processes = || {
        inputs
            .scenario
            .get(&PROCESS)
            .iter()
            .map(|it| it.name.as_str())
    };
    for (name, role) in inputs.scenario.get(&ROLES) {
        let key = format!("roles.{name}");
        names::validate(&key, name, &inputs.scenario.topology.reserved_names)?;
        let is_same = |other: &str| other.eq_ignore_ascii_case(name);
        let is_taken = processes().any(is_same)
            || declared.aliases.iter().any(|it| is_same(&it.name))
            || Directory::new(&inputs.network).find(name).is_some();
        if is_taken {
            return Err(Problem::at(
                key,
                "a host, a process or another role has this name",
            ));
        }
        let may_hold = |it: &Program| match &role.process {
            Some(_) => it.name == role.process,
            None => it.name.is_some() && it.is_usual_target,
        };
        if !declared.programs.iter().any(may_hold) {
            return Err(match &role.process {
                Some(process) => {
                    Problem::unknown(format!("{key}.process"), "process", process, processes())
                }
                None => Problem::at(
                    key,
                    "there is no background process that could have this role",
                ),
            });
        }
        declared.add_alias(name, name, may_hold);
    }
    Ok(())
}

/// A role's command has the templates and the working folder of a process.
pub fn as_process(name: &str, role: &Role) -> Result<Process, Problem> {
    let table = json!({ "name": name, "host": role.host, "command": role.command, "timeout": role.timeout });
    keys::decode(&format!("roles.{name}"), table)
}
