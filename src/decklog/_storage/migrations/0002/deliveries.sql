-- Both columns name an endpoint of `--notify` by a short hash. They go with the alert once it is settled.

-- The endpoints that have taken the alert, with spaces between them.
ALTER TABLE decklog_alerts ADD COLUMN sent_to TEXT;

-- Who is sending it now, as a JSON object from the endpoint to [nonce, holder, expiry].
ALTER TABLE decklog_alerts ADD COLUMN sending TEXT;
