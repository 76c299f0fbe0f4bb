-- The ten best programs
SELECT candidate, score, operator, model, plan
FROM candidates JOIN runs USING (run)
WHERE run = :run AND score IS NOT NULL
ORDER BY CASE direction WHEN 'minimize' THEN score ELSE -score END, candidate
LIMIT 10;

-- Each new best, and when it came
SELECT candidate, score, round(time - (SELECT started FROM runs WHERE run = :run), 1) AS seconds
FROM improvements
WHERE run = :run
ORDER BY seq;

-- The winner's ancestry
WITH RECURSIVE line AS (
    SELECT best_candidate AS candidate FROM runs WHERE run = :run
    UNION ALL
    SELECT (SELECT parent FROM candidates WHERE run = :run AND candidate = line.candidate)
    FROM line WHERE candidate IS NOT NULL
)
SELECT candidate, score, operator, plan
FROM line CROSS JOIN candidates USING (candidate)
WHERE run = :run
ORDER BY candidate;

-- What became of the candidates
SELECT status, count(*) AS candidates
FROM candidates
WHERE run = :run
GROUP BY status
ORDER BY candidates DESC;

-- The commonest causes of failure
SELECT status, substr(feedback, -80) AS cause, count(*) AS times, min(candidate) AS example
FROM candidates
WHERE run = :run AND status NOT IN ('scored', 'pending')
GROUP BY status, cause
ORDER BY times DESC
LIMIT 10;

-- How often each model and operator beats the parent
SELECT child.model, child.operator, count(*) AS children,
    count(CASE WHEN (child.score - parent.score) * iif(direction = 'minimize', -1, 1) > 0 THEN 1 END) AS better
FROM runs
CROSS JOIN candidates AS child ON child.run = runs.run
CROSS JOIN candidates AS parent ON parent.run = runs.run AND parent.candidate = child.parent
WHERE runs.run = :run
GROUP BY child.model, child.operator;

-- Tokens and dollars, by model and purpose
SELECT model, purpose, count(*) AS calls, sum(input_tokens) AS input_tokens, sum(output_tokens) AS output_tokens,
    sum(cost) AS dollars, count(*) - count(cost) AS unpriced_calls
FROM model_calls
WHERE run = :run AND NOT inherited
GROUP BY model, purpose;

-- The prompt and the reply that made the winner
SELECT purpose, prompt, reply
FROM model_calls
WHERE run = :run AND candidate = (SELECT best_candidate FROM runs WHERE run = :run);

-- The slowest evaluations
SELECT candidate, kind, reason, status, seconds
FROM evaluations
WHERE run = :run
ORDER BY seconds DESC
LIMIT 10;

-- Outages, pauses, restarts and changes of settings
SELECT seq, datetime(time, 'unixepoch') AS utc, type, data
FROM events
WHERE run = :run AND type IN ('call_delayed', 'call_failed', 'pause_requested', 'resume_requested', 'stop_requested',
    'hint_given', 'limits_changed', 'settings_changed', 'run_interrupted', 'run_finished')
ORDER BY +seq;
