//! Commands on vhosts, users and permissions.

use std::sync::Arc;

use foldhash::HashMap;
use warren_config::Permissions;

use super::{Change, Command, FactKey, check_name_length};
use crate::access::{Grant, User, UserSpec};
use crate::vhost::Vhost;
use crate::{ErrorKind, Result};

impl Change<'_> {
    pub(super) fn add_vhost(&mut self, name: Arc<str>) -> Result<()> {
        check_name_length("vhost", &name)?;
        self.touch_durable();
        if self.broker.vhost(&name).is_err() {
            self.put(&FactKey::Vhost { name: &name }, &Command::AddVhost { name: name.clone() });
            self.broker.vhosts.write().insert(name.clone(), Arc::new(Vhost::new(name)));
        }
        Ok(())
    }

    pub(super) fn put_user(&mut self, spec: UserSpec, replace: bool) -> Result<()> {
        let name = spec.name.clone();
        if !replace && self.broker.access.has_user(&name) {
            return Err(
                ErrorKind::PreconditionFailed.because(format!("User \"{name}\" already exists"))
            );
        }
        self.put(&FactKey::User { name: &name }, &Command::PutUser { user: spec.clone(), replace });
        self.broker.access.change(|users| {
            let grants = users.remove(&name).map_or_else(HashMap::default, |old| old.grants);
            users.insert(name, User { spec, grants });
        });
        Ok(())
    }

    pub(super) fn set_permissions(
        &mut self,
        user: Arc<str>,
        vhost: Arc<str>,
        permissions: Permissions,
    ) -> Result<()> {
        if !self.broker.access.has_user(&user) {
            return Err(ErrorKind::NoSuchUser.because(format!("User \"{user}\" does not exist")));
        }
        self.broker.vhost(&vhost)?;
        let grant = Arc::new(Grant::compile(&permissions)?);
        let command =
            Command::SetPermissions { user: user.clone(), vhost: vhost.clone(), permissions };
        self.put(&FactKey::Permissions { user: &user, vhost: &vhost }, &command);
        self.broker
            .access
            .change(|users| users.get_mut(&user).map(|it| it.grants.insert(vhost, grant)));
        Ok(())
    }
}
