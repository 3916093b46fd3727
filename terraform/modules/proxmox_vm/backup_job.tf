# The job that backs up every guest.

locals {
  job = merge({
    schedule = "02:30"
    mode     = "snapshot"
    # Each environment on a cluster has its own range of ids, whatever it is called.
    name = "baobab-${var.vm_id_base}"
  }, var.backup_job)
}

resource "proxmox_backup_job" "nightly" {
  # Proxmox takes no job that names no guest.
  count = var.backup_job != null && length(local.vms) > 0 ? 1 : 0

  id       = local.job.name
  enabled  = true
  schedule = local.job.schedule
  storage  = local.job.storage
  mode     = local.job.mode
  compress = "zstd"

  # By id and not by pool, which a guest leaves when it is replaced.
  vmid = sort([for vm in local.vms : vm.vm_id if vm.vm_id != null])

  # By this baobab tells a host's backups from those of a guest that had its id before.
  notes_template = "{{guestname}}"

  prune_backups = try({ for period, number in local.job.keep : "keep-${period}" => number }, { keep-all = 1 })

  # A guest that is deleted with purge takes its id out of the job, so the job is written last.
  depends_on = [
    proxmox_virtual_environment_vm.vm, proxmox_virtual_environment_vm.plain,
    proxmox_virtual_environment_container.container, proxmox_virtual_environment_container.plain,
  ]
}
