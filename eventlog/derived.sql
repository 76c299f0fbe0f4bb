-- Everything here can be dropped: the next writer builds it again. It must work in sqlite3 3.37, so no `->>`.

CREATE TABLE snapshots (run TEXT NOT NULL, seq INTEGER NOT NULL, shape TEXT NOT NULL, state BLOB NOT NULL,
    UNIQUE (run, shape, seq));

CREATE INDEX events_by_run ON events (run);
CREATE INDEX events_by_type ON events (run, type);
CREATE INDEX events_by_candidate ON events (run, candidate, type) WHERE candidate IS NOT NULL;
CREATE INDEX events_by_call ON events (run, call, type) WHERE call IS NOT NULL;
-- These three hold all that `evolog costs` reads.
CREATE INDEX call_charges ON events (run, type, seq, json_extract(data, '$.call', '$.candidate', '$.cost',
    '$.estimated', '$.input_tokens', '$.cached_tokens', '$.output_tokens', '$.billed')) WHERE type = 'call_answered';
CREATE INDEX call_purposes ON events (run, type, seq, call, json_extract(data, '$.model', '$.purpose'))
    WHERE type = 'call_requested';
CREATE INDEX verdicts ON events (run, type, seq, candidate, json_extract(data, '$.status'))
    WHERE type = 'candidate_settled';
CREATE INDEX run_starts ON events (run) WHERE type = 'run_started';
CREATE INDEX gene_library ON events (seq) WHERE type GLOB 'gene_*';

CREATE VIEW runs AS
SELECT started.run,
    json_extract(task.data, '$.task.name') AS task,
    json_extract(settings.data, '$.settings.search') AS search,
    CASE life.type
        WHEN 'pause_requested' THEN 'paused'
        ELSE coalesce(json_extract(life.data, '$.status'), 'running')
    END AS status,
    best.score AS best_score,
    best.candidate AS best_candidate,
    coalesce((SELECT max(candidate) + 1 FROM events WHERE run = started.run AND candidate IS NOT NULL), 0)
        AS candidates,
    coalesce(json_extract(task.data, '$.task.direction'), 'maximize') AS direction,
    json_extract(task.data, '$.task.fingerprint') AS fingerprint,
    json_extract(settings.data, '$.settings.models') AS models,
    json_extract(forked.data, '$.source') AS forked_from,
    coalesce(forked.time, started.time) AS started,
    started.seq
FROM events AS started
JOIN events AS task ON task.seq =
    (SELECT max(seq) FROM events WHERE run = started.run AND type IN ('run_started', 'task_changed'))
JOIN events AS settings ON settings.seq =
    (SELECT max(seq) FROM events WHERE run = started.run AND type IN ('run_started', 'settings_changed'))
LEFT JOIN events AS life ON life.seq = (SELECT max(last) FROM (
    SELECT (SELECT max(seq) FROM events WHERE run = started.run AND type = value) AS last
    FROM json_each('["engine_started", "pause_requested", "resume_requested", "stop_requested",
                     "run_finished", "run_interrupted"]')))
LEFT JOIN events AS best ON best.seq = (SELECT max(seq) FROM events WHERE run = started.run AND type = 'best_changed')
LEFT JOIN events AS forked ON forked.seq = (SELECT max(seq) FROM events WHERE run = started.run AND type = 'run_forked')
WHERE started.type = 'run_started';

CREATE VIEW candidates AS
SELECT chosen.run, chosen.candidate, chosen.seq,
    json_extract(chosen.data, '$.choice.parents[0]') AS parent,
    json_extract(chosen.data, '$.choice.operator') AS operator,
    json_extract(coalesce(
        (SELECT data FROM events WHERE run = chosen.run AND candidate = chosen.candidate
            AND type = 'candidate_rerouted' ORDER BY seq DESC),
        chosen.data), '$.model') AS model,
    coalesce(json_extract(settled.data, '$.status'), 'pending') AS status,
    settled.score,
    (SELECT text FROM texts WHERE id = json_extract(written.data, '$.code')) AS code,
    json_extract(chosen.data, '$.choice.parents[1]') AS second_parent,
    json_extract(chosen.data, '$.choice.reason') AS reason,
    (SELECT text FROM texts WHERE id = json_extract(written.data, '$.plan')) AS plan,
    (SELECT text FROM texts WHERE id = json_extract(settled.data, '$.feedback')) AS feedback,
    json_extract(settled.data, '$.spread') AS spread,
    CASE WHEN json_extract(chosen.data, '$.guidance.text') IS NOT NULL
        THEN json_extract(chosen.data, '$.guidance.gene') END AS gene,
    CASE WHEN json_extract(chosen.data, '$.guidance.text') IS NULL
        THEN json_extract(chosen.data, '$.guidance.gene') END AS control_for,
    json_extract(chosen.data, '$.method') AS method,
    json_extract(chosen.data, '$.choice.tags') AS tags,
    chosen.time,
    chosen.origin IS NOT NULL AS inherited
FROM events AS chosen
LEFT JOIN events AS written ON written.seq = (SELECT max(seq) FROM events
    WHERE run = chosen.run AND candidate = chosen.candidate AND type = 'candidate_written')
LEFT JOIN events AS settled ON settled.seq = (SELECT max(seq) FROM events
    WHERE run = chosen.run AND candidate = chosen.candidate AND type = 'candidate_settled')
    AND (written.seq IS NULL OR json_extract(settled.data, '$.status') = 'duplicate' OR settled.seq >
        (SELECT coalesce(max(seq), 0) FROM events WHERE run = chosen.run AND type = 'scores_withdrawn'))
WHERE chosen.type = 'candidate_chosen';

CREATE VIEW model_calls AS
SELECT run, candidate, purpose, model, system_prompt || char(10, 10) || user_prompt AS prompt, reply,
    input_tokens, output_tokens, cost, system_prompt, user_prompt, reasoning, finish, seconds, call, seq, inherited,
    estimated, cached_tokens, cache_write_tokens
FROM (
    SELECT answered.run, answered.candidate, answered.call, answered.seq,
        json_extract(requested.data, '$.purpose') AS purpose,
        json_extract(requested.data, '$.model') AS model,
        (SELECT coalesce(group_concat(CASE piece.type WHEN 'text' THEN piece.value
            ELSE (SELECT text FROM texts WHERE texts.id = json_extract(piece.value, '$.text')) END, ''), '')
            FROM json_each(requested.data, '$.system') AS piece) AS system_prompt,
        (SELECT coalesce(group_concat(CASE piece.type WHEN 'text' THEN piece.value
            ELSE (SELECT text FROM texts WHERE texts.id = json_extract(piece.value, '$.text')) END, ''), '')
            FROM json_each(requested.data, '$.user') AS piece) AS user_prompt,
        (SELECT text FROM texts WHERE id = json_extract(answered.data, '$.reply')) AS reply,
        (SELECT text FROM texts WHERE id = json_extract(answered.data, '$.reasoning')) AS reasoning,
        json_extract(answered.data, '$.input_tokens') AS input_tokens,
        json_extract(answered.data, '$.output_tokens') AS output_tokens,
        json_extract(answered.data, '$.cost') AS cost,
        json_extract(answered.data, '$.finish') AS finish,
        coalesce(json_extract(answered.data, '$.estimated'), 0) AS estimated,
        coalesce(json_extract(answered.data, '$.cached_tokens'), 0) AS cached_tokens,
        coalesce(json_extract(answered.data, '$.cache_write_tokens'), 0) AS cache_write_tokens,
        json_extract(answered.data, '$.seconds') AS seconds,
        answered.origin IS NOT NULL AS inherited
    FROM events AS answered
    LEFT JOIN events AS requested ON requested.seq = (SELECT max(seq) FROM events
        WHERE run = answered.run AND call = answered.call AND type = 'call_requested')
    WHERE answered.type = 'call_answered'
);

CREATE VIEW charges AS
SELECT ended.run, ended.candidate, ended.call,
    json_extract(requested.data, '$.purpose') AS purpose,
    json_extract(requested.data, '$.model') AS model,
    coalesce(json_extract(ended.data, '$.finish'), json_extract(ended.data, '$.kind')) AS outcome,
    json_extract(ended.data, '$.cost') AS cost,
    coalesce(json_extract(ended.data, '$.estimated'), 0) AS estimated,
    json_extract(ended.data, '$.input_tokens') AS input_tokens,
    json_extract(ended.data, '$.output_tokens') AS output_tokens,
    coalesce(json_extract(ended.data, '$.cached_tokens'), 0) AS cached_tokens,
    coalesce(json_extract(ended.data, '$.cache_write_tokens'), 0) AS cache_write_tokens,
    ended.seq,
    ended.origin IS NOT NULL AS inherited
FROM events AS ended
LEFT JOIN events AS requested ON requested.seq = (SELECT max(seq) FROM events
    WHERE run = ended.run AND call = ended.call AND type = 'call_requested')
WHERE ended.type IN ('call_answered', 'call_failed')
    AND (ended.type = 'call_answered' OR json_extract(ended.data, '$.billed'));

CREATE VIEW evaluations AS
SELECT run, candidate,
    json_extract(data, '$.kind') AS kind,
    json_extract(data, '$.reason') AS reason,
    json_extract(data, '$.status') AS status,
    score,
    json_extract(data, '$.seconds') AS seconds,
    json_extract(data, '$.metrics') AS metrics,
    json_extract(data, '$.cases') AS cases,
    json_extract(data, '$.hidden.test') AS test_score,
    (SELECT text FROM texts WHERE id = json_extract(data, '$.feedback')) AS feedback,
    (SELECT text FROM texts WHERE id = json_extract(data, '$.output')) AS output,
    seq,
    origin IS NOT NULL AS inherited
FROM events WHERE type = 'evaluation_finished';

CREATE VIEW allocations AS
SELECT run, candidate,
    json_extract(data, '$.decided') AS decision,
    json_extract(data, '$.reason') AS reason,
    coalesce(json_extract(data, '$.grounds'), 'incumbent') AS grounds,
    json_extract(data, '$.detail') AS detail,
    seq
FROM events WHERE type = 'allocated';

CREATE VIEW improvements AS
SELECT run, candidate, score, seq, time FROM events WHERE type = 'best_changed';

CREATE VIEW policy_changes AS
SELECT run, seq,
    json_extract(data, '$.policy') AS policy,
    json_extract(data, '$.change') AS change,
    json_extract(data, '$.reason') AS reason,
    json_extract(data, '$.detail') AS detail,
    (SELECT text FROM texts WHERE id = json_extract(data, '$.text')) AS text
FROM events WHERE type = 'policy_changed';

CREATE VIEW gene_events AS
SELECT run, seq,
    substr(type, 6) AS change,
    json_extract(data, '$.gene') AS gene,
    json_extract(data, '$.source') AS source,
    json_extract(data, '$.reason') AS reason,
    data AS detail,
    (SELECT text FROM texts WHERE id = json_extract(data, '$.text')) AS text,
    time,
    origin IS NOT NULL AS inherited
FROM events WHERE type GLOB 'gene_*';

CREATE VIEW diagnoses AS
SELECT run, seq,
    json_extract(data, '$.regime') AS regime,
    coalesce(json_extract(data, '$.provisional'), 1) AS provisional,
    coalesce(json_extract(data, '$.reading'), 'probe') AS reading,
    json_extract(data, '$.summary') AS reason,
    json_extract(data, '$.candidates') AS candidates,
    json_extract(data, '$.evidence') AS evidence
FROM events WHERE type IN ('diagnosed', 'probe_finished');

CREATE VIEW study_events AS
SELECT json_extract(data, '$.study') AS study, seq,
    substr(type, 7) AS change,
    json_extract(data, '$.reason') AS reason,
    data AS detail,
    time
FROM events WHERE run = '' AND type GLOB 'study_*';
