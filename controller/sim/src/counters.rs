//! How often the runs met each fault and reached each path that matters.

macro_rules! counters {
    (faults { $($(#[$doc:meta])* $fault:ident,)* } paths { $($path:ident,)* }) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Fault { $($(#[$doc])* $fault,)* }

        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum Path { $($path,)* }

        impl Fault {
            pub const ALL: &[Self] = &[$(Self::$fault,)*];
        }

        impl Path {
            pub const ALL: &[Self] = &[$(Self::$path,)*];
        }
    };
}

counters! {
    faults {
        CrashAfterWrite,
        WriteAppliedUnanswered,
        WriteLost,
        WriteDelayed,
        /// The connection breaks at once, and the write lands later.
        WriteLandsAfterItsError,
        WriteDuplicated,
        WriteThrottled,
        WriteForbidden,
        Crash,
        AllReplicasDown,
        CleanStop,
        Freeze,
        StaleWatch,
        Relist,
        ClockJump,
        SlowKubelet,
        SilentKubelet,
        KubeletRestart,
        KubeletRefusal,
        KubeletEviction,
        StuckResize,
        ForceDelete,
        StrippedFinalizer,
        RivalScheduler,
        AdmissionRefusal,
        NodeEdited,
        NodeRemoved,
        QueueEdited,
        QueueRemoved,
        OwnObjectDeleted,
    }
    paths {
        Step,
        Write,
        Binding,
        Reservation,
        Handoff,
        Preemption,
        Eviction,
        EvictionRefusedByBudget,
        Resize,
        Rollback,
        GrantedDuringRollback,
        Hold,
        HoldRestored,
        NodeExpired,
        CollectedWithItsNode,
        RefusedByKubelet,
        AskedAgain,
        Completion,
        EndedWithNoLeader,
        GangBinding,
        TakeoverByMarks,
        TakeoverByRelist,
        LullChecked,
    }
}

#[derive(Clone, Default)]
pub struct Counters {
    faults: [u64; Fault::ALL.len()],
    paths: [u64; Path::ALL.len()],
}

impl Counters {
    pub fn include(&mut self, other: &Self) {
        let own = self.faults.iter_mut().chain(&mut self.paths);
        own.zip(other.faults.iter().chain(&other.paths)).for_each(|(own, other)| *own += other);
    }

    /// Each counter's name and count.
    pub fn iter(&self) -> impl Iterator<Item = (String, u64)> {
        let faults = Fault::ALL.iter().map(|fault| format!("{fault:?}")).zip(self.faults);
        faults.chain(Path::ALL.iter().map(|path| format!("{path:?}")).zip(self.paths))
    }

    pub fn of(&self, path: Path) -> u64 {
        self.paths[path as usize]
    }

    pub(crate) fn meet(&mut self, fault: Fault) {
        self.faults[fault as usize] += 1;
    }

    pub(crate) fn reach(&mut self, path: Path) {
        self.add(path, 1);
    }

    pub(crate) fn add(&mut self, path: Path, count: u64) {
        self.paths[path as usize] += count;
    }
}
