# What programs rely on. tests/core/test_promises.py says when this may change.

# Arguments in order, optional ones in brackets; then flags, with = if they take a value.
commands:
  accept: >-
    [ARGUMENT]
  audit: >-
    [ARGUMENT] --remeasure
  cancel: ""
  check: >-
    [ARGUMENT]
  ci: --required --since= --wait
  clean: >-
    [ARGUMENT] --yes -y
  compare: >-
    [ARGUMENT] [ARGUMENT] --build= --fail-if-worse= --format= --json --max-time= --maximize
    --metric-name= --metric-regex= --metric= --minimize --pairing= --timeout=
  completion: ARGUMENT
  diff: >-
    [ARGUMENT] --since=
  doctor: ""
  drop: ARGUMENT [ARGUMENT]
  hint: ARGUMENT
  import: >-
    ARGUMENT --build= --checksum= --db= --edit= --gate= --goal= --holdout-metric= --ignore=
    --indexes= --limit= --maximize --metric-name= --metric-regex= --metric= --min-gain= --minimize
    --mode= --name= --pairing= --patience= --profile= --protect= --query= --rework=
    --sandbox-root= --target= --timeout=
  keep: ARGUMENT [ARGUMENT]
  land: >-
    [ARGUMENT] --dry-run --squash
  log: >-
    [ARGUMENT]
  measure: ""
  measure complexity: ARGUMENT
  measure sql: >-
    --db= --query= --repeat= --setup= --timeout=
  measure time: ARGUMENT --repeat=
  measure memory: ARGUMENT
  measure instructions: ARGUMENT --counter=
  measure profile: ARGUMENT
  measure size: ARGUMENT --gzip
  measure pass-rate: ARGUMENT --total=
  measure judge: ARGUMENT --model= --rubric=
  optimize: >-
    [ARGUMENT] --allow-fewer-tests --budget= --build= --checksum= --completion-promise= --db=
    --edit= --gate= --holdout-metric= --holdout= --ignore= --indexes= --limit= --max-iterations=
    --max-stalls= --max-time= --max-tokens= --max-wait= --maximize --metric-name= --metric-regex=
    --metric= --min-gain= --minimize --mode= --name= --no-review --notify= --once --pairing=
    --patience= --profile= --protect= --query= --replace --review --reviewer= --rework=
    --sandbox-root= --save --target= --timeout= --unsandboxed --unset= --until= --verify=
  pause: ""
  plugin-dir: ""
  report: >-
    [ARGUMENT] --format=
  restore: ARGUMENT [ARGUMENT]
  run: >-
    [ARGUMENT] --agent= --allow-fewer-tests --allow= --completion-promise= --cpus= --effort= --gpus=
    --holdout= --max-budget-usd= --max-iterations= --max-stalls= --max-time= --max-tokens=
    --max-turns= --max-wait= --max= --model= --no-promise --no-review --notify= --parallel=
    --patience= --protect= --push --ray= --replace --review --reviewer= --round-timeout= --scheduled
    --target= --task-file= --task= --timeout= --unsandboxed --until= --verify= --worktree
  schedule: ARGUMENT ARGUMENT --print=
  show: ARGUMENT [ARGUMENT]
  status: >-
    [ARGUMENT] --domain= --format= --json
  statusline: ""
  step: >-
    [ARGUMENT] --json --message= -m=
  verify: >-
    [ARGUMENT] --drop= --replace=
  watch: >-
    [ARGUMENT]
slash commands: >-
  accept audit cancel help hint iloop land optimize pause report resume schedule status verify
/iloop: >-
  --allow-fewer-tests --completion-promise= --holdout= --max-iterations= --max-stalls= --max-time=
  --max-tokens= --max-wait= --no-promise --no-review --notify= --protect= --replace --review
  --reviewer= --task-file= --timeout= --unsandboxed --until= --verify=
/iloop:optimize: >-
  --allow-fewer-tests --budget= --build= --checksum= --completion-promise= --db= --edit= --gate=
  --holdout-metric= --holdout= --ignore= --indexes= --limit= --max-iterations= --max-stalls=
  --max-time= --max-tokens= --max-wait= --maximize --metric-name= --metric-regex= --metric=
  --min-gain= --minimize --mode= --name= --no-review --notify= --once --pairing= --patience=
  --profile= --protect= --query= --replace --review --reviewer= --rework= --sandbox-root= --target=
  --timeout= --unsandboxed --unset= --until= --verify=
variables: >-
  ILOOP_NODE_SECONDS ILOOP_NOTIFY ILOOP_PYTHON ILOOP_RETRY_SECONDS ILOOP_SEED ILOOP_TEST_TOTAL
  ILOOP_TREE ILOOP_WORKSPACE

# The state file.
head: active iteration max_iterations status completion_promise session_id started_at
state keys: >-
  active allow_fewer_tests build_cmd campaign checksum_cmd completion_promise db editable_files
  format gate_cmd holdout_cmd holdout_metric_cmd ignore indexes_file item_checks iteration limits
  max_budget_usd max_iterations max_stalls max_time max_tokens max_wait maximize metric_cmd
  metric_name metric_regex min_gain minimize mode notify_cmd pairing patience profile_cmd protect
  query_file review_promise rework sandbox_root session_id started_at status target task_file
  timeout until verify push no_review reviewer_cmd unsandboxed
a task's options:
  verify: ["true"]
  max_time: 1h
  max_tokens: 2000000
  max_stalls: 5
  max_wait: 1m
  timeout: 1m
  protect: [README.md]
  allow_fewer_tests: true
  review_promise: true
  notify_cmd: "true"

# JSON: the values of three fields, then the fields of each command.
reasons: >-
  aborted budget cancelled crashes done max_budget_usd max_iterations max_time max_tokens patience
  replaced
statuses: baseline crash discard keep rework
causes: >-
  better build clock empty gate holdout limit metric no_worse overruled part_better protected
  repeat reprinted review same seed tests timeout unjudged unproven worse
status: campaigns last loop project unjudged
status of a campaign's loop: >-
  campaigns.baseline campaigns.best campaigns.change_percent campaigns.cost_usd campaigns.crashed
  campaigns.crashes_in_a_row campaigns.discarded campaigns.failed_check campaigns.goal
  campaigns.kept campaigns.loop campaigns.loop.project campaigns.loop.status campaigns.maximize
  campaigns.metric campaigns.name campaigns.runs campaigns.schedule campaigns.tokens
  campaigns.unit loop.active loop.campaign loop.completion_promise loop.cost_usd loop.driver
  loop.iteration loop.max_iterations loop.max_time loop.max_tokens loop.phase loop.proposers
  loop.seconds loop.session_id loop.started_at loop.status loop.task loop.terms
  loop.terms.editable_files loop.terms.gate_cmd loop.terms.metric_cmd loop.tokens
status after an ending: >-
  last.proof
  last.at last.campaign last.checks_pass last.cost_usd last.iteration last.loop last.reason
  last.seconds last.task last.tokens last.unfinished last.why
step: >-
  baseline best campaign cause columns cost_usd description driver files n output reason
  remeasures scrutiny seconds status tokens value
step, on a keep: >-
  commit comparison comparison.better_parts comparison.candidate comparison.candidate_samples
  comparison.gain comparison.incumbent comparison.incumbent_samples comparison.interval
  comparison.outcome comparison.parts flags
step, when paused: baseline best campaign cause output reason status
notice: at campaign cost_usd event iteration message project reason seconds task tokens
measure:
  complexity a.py: complexity max_nesting loc functions per_file
  sql --db a.db --query q.sql: >-
    median_ms min_ms rows hash columns ordered ordered_hash setup_effects reads_tables plan
  time -- true: p50_ms min_ms max_ms runs
  memory -- true: peak_mb
  size a.py: size_bytes files
  pass-rate junit.xml: pass_rate passed failed skipped tests
  size missing: error
