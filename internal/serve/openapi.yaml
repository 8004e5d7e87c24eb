openapi: 3.1.0
info:
  title: Paddock
  version: "1"
  description: >-
    Sessions, runs and rollouts. A request that is held answers with one JSON object a line, and what it began ends when
    its client hangs up. Read its lines as they come. An empty object is a sign of life, and one with "error" is the last.
    A session is a named sandbox. The first command or file request for a session makes its sandbox.
    If that is gone, the next makes a new one, and its reply has the header Paddock-State-Lost.
  license: {name: Apache-2.0, identifier: Apache-2.0}
servers:
  - url: /
security:
  - token: []
paths:
  /sessions:
    get:
      operationId: listSessions
      summary: List the sessions. This counts as no use of them.
      responses:
        "200":
          description: The sessions, by name.
          content:
            application/json:
              schema:
                type: object
                required: [sessions, warm, max_file_bytes]
                properties:
                  sessions: {type: array, items: {$ref: "#/components/schemas/Session"}}
                  warm: {type: integer, description: How many sandboxes are ready for new sessions.}
                  max_file_bytes: {type: integer, description: The largest file that can be uploaded or downloaded.}
        default: {$ref: "#/components/responses/Error"}
  /sessions/{id}:
    parameters: [{$ref: "#/components/parameters/id"}]
    get:
      operationId: getSession
      summary: Describe a session, without making or waking its sandbox.
      responses:
        "200":
          description: The session.
          content: {application/json: {schema: {$ref: "#/components/schemas/Session"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: closeSession
      summary: Destroy the session's sandbox, if it has one.
      parameters:
        - {name: delete_workspace, in: query, description: Delete a persistent workspace too., schema: {type: boolean, default: false}}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /sessions/{id}/inspect:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: inspectSession
      summary: Ask the sandbox about its system, user, limits and tools.
      responses:
        "200":
          description: What it says. What it cannot say is empty or left out.
          headers: {Paddock-State-Lost: {$ref: "#/components/headers/Lost"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Report"}}}
        default: {$ref: "#/components/responses/Error"}
  /sessions/{id}/pause:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: pauseSession
      summary: Suspend the sandbox, once nothing is running in it, until its next use.
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /sessions/{id}/exec:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: exec
      summary: Run a command. Hanging up ends it.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Command"}}}
      responses:
        "200":
          description: It ran, whatever its exit status.
          headers: {Paddock-State-Lost: {$ref: "#/components/headers/Lost"}}
          content:
            application/json: {schema: {$ref: "#/components/schemas/Result"}}
            application/x-ndjson: {schema: {$ref: "#/components/schemas/Event"}}
        default: {$ref: "#/components/responses/Error"}
  /sessions/{id}/mcp:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: mcp
      summary: The Model Context Protocol, over streamable HTTP.
      parameters:
        - name: Mcp-Session-Id
          in: header
          description: As the answer to initialize gave it. It only tells whose call a cancellation means, and never expires.
          schema: {type: string}
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, description: A JSON-RPC message.}}}
      responses:
        "200":
          description: The answer.
          content: {text/event-stream: {schema: {type: string}}}
        "202": {description: A notification was taken.}
        default: {$ref: "#/components/responses/Error"}
  /sessions/{id}/files:
    parameters:
      - {$ref: "#/components/parameters/id"}
      - {$ref: "#/components/parameters/path"}
      - {$ref: "#/components/parameters/create"}
    get:
      operationId: listFiles
      summary: List a directory.
      responses:
        "200":
          description: Its entries, directories first.
          headers: {Paddock-State-Lost: {$ref: "#/components/headers/Lost"}}
          content: {application/json: {schema: {$ref: "#/components/schemas/Listing"}}}
        default: {$ref: "#/components/responses/Error"}
    delete:
      operationId: deleteFile
      summary: Delete a file, a link or a directory.
      parameters:
        - {name: recursive, in: query, description: Delete a directory that is not empty., schema: {type: boolean, default: false}}
        - {$ref: "#/components/parameters/kind"}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /sessions/{id}/files/content:
    parameters:
      - {$ref: "#/components/parameters/id"}
      - {$ref: "#/components/parameters/path"}
      - {$ref: "#/components/parameters/create"}
    get:
      operationId: downloadFile
      summary: Download a regular file, as an attachment.
      responses:
        "200":
          description: Its bytes.
          headers: {Paddock-State-Lost: {$ref: "#/components/headers/Lost"}}
          content: {application/octet-stream: {}}
        default: {$ref: "#/components/responses/Error"}
    put:
      operationId: uploadFile
      summary: Make a file and its directory, or replace one and keep its mode. A body that breaks off changes nothing.
      parameters:
        - {name: If-None-Match, in: header, description: Answer 412 if the name is taken., schema: {const: "*"}}
      requestBody:
        required: true
        content: {application/octet-stream: {}}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /sessions/{id}/files/folder:
    parameters:
      - {$ref: "#/components/parameters/id"}
      - {$ref: "#/components/parameters/path"}
      - {$ref: "#/components/parameters/create"}
    post:
      operationId: makeFolder
      summary: Make a directory and its parents, unless it exists.
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /sessions/{id}/files/rename:
    parameters:
      - {$ref: "#/components/parameters/id"}
      - {$ref: "#/components/parameters/path"}
      - {$ref: "#/components/parameters/create"}
    post:
      operationId: renameFile
      summary: Move a file, a link or a directory to a name that is free.
      parameters:
        - {name: to, in: query, required: true, description: The new path., schema: {type: string}}
        - {$ref: "#/components/parameters/kind"}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /sessions/{id}/ports/{port}:
    parameters:
      - {$ref: "#/components/parameters/id"}
      - {name: port, in: path, required: true, schema: {type: integer, minimum: 1, maximum: 65535}}
    get:
      operationId: connect
      summary: Join a WebSocket to a TCP port on the sandbox's loopback.
      description: >-
        Binary messages carry the bytes. A text message from the client ends its side of the connection.
        One from the server says why the connection failed.
      responses:
        "101": {description: The WebSocket is open.}
        default: {$ref: "#/components/responses/Error"}
  /sessions/{id}/hold:
    parameters: [{$ref: "#/components/parameters/id"}]
    post:
      operationId: holdSession
      summary: Have the session closed when this request ends, as it does if its client dies. It makes no sandbox.
      responses:
        "200":
          description: Held. The first line has "held". It ends if the session is closed in another way.
          content: {application/x-ndjson: {schema: {type: object}}}
        default: {$ref: "#/components/responses/Error"}
  /runs:
    post:
      operationId: run
      summary: Carry out a run or a launch. If it is cut short, what had finished is kept; give the same out to resume.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              $ref: "#/components/schemas/Settings"
              properties:
                launch: {type: string, description: "A launch file's path, in place of the plugins and models. Only for a private server."}
                parallel: {type: integer, description: How many of a launch's runs are under way at once.}
      responses:
        "200":
          description: Held.
          content:
            application/x-ndjson:
              schema:
                type: object
                properties:
                  started: {type: object, description: Comes first., properties: {id: {type: string}, dir: {type: string}}}
                  trial: {type: object, description: "A line of trials.jsonl, as each trial ends."}
                  dir: {type: string, description: That trial's run directory.}
                  summary: {type: object, description: "Each run's summary.json, at the end."}
                  ended: {type: object, description: Comes last., properties: {canceled: {type: boolean}}}
        default: {$ref: "#/components/responses/Error"}
  /runs/{run}:
    parameters: [{name: run, in: path, required: true, schema: {type: string}}]
    delete:
      operationId: cancelRun
      summary: Cancel a run. Its own request then gives the summary.
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
  /rollouts:
    post:
      operationId: openRollouts
      summary: Open a run that makes trials as they are asked for. With no harness, the client takes the agent's turns.
      description: It takes no attempts, warm, shard or rerun. A model is asked for token ids and log probabilities.
      requestBody:
        required: true
        content: {application/json: {schema: {$ref: "#/components/schemas/Settings"}}}
      responses:
        "200":
          description: Held.
          content:
            application/x-ndjson:
              schema:
                type: object
                properties:
                  opened:
                    type: object
                    properties:
                      id: {type: string}
                      dir: {type: string}
                      concurrency: {type: integer, description: So many episodes are under way at once. More wait.}
                      tasks: {type: array, items: {type: object, properties: {id: {type: string}, metadata: {type: [object, "null"]}}}}
                  summary: {type: object, description: Comes once they are closed.}
        default: {$ref: "#/components/responses/Error"}
  /rollouts/{rollouts}:
    parameters: [{$ref: "#/components/parameters/rollouts"}]
    delete:
      operationId: closeRollouts
      summary: End the episodes under way, and destroy their sandboxes.
      responses:
        "200":
          description: The run's summary.json.
          content: {application/json: {schema: {type: object}}}
        default: {$ref: "#/components/responses/Error"}
  /rollouts/{rollouts}/episodes:
    parameters: [{$ref: "#/components/parameters/rollouts"}]
    post:
      operationId: attempt
      summary: Make attempts at a task.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [task_id]
              additionalProperties: false
              properties:
                task_id: {type: string}
                attempts: {type: integer, minimum: 1, maximum: 10000, default: 1}
      responses:
        "200":
          description: Held, until each has ended.
          content:
            application/x-ndjson:
              schema:
                type: object
                properties:
                  turn: {$ref: "#/components/schemas/Turn"}
                  trial: {type: object, description: "A line of trials.jsonl. Its score is null if it has an error, which is no reward."}
                  trajectories:
                    type: [object, "null"]
                    description: That trial's, in ATIF. The agent's is trajectory.json, and its subagents' have other names.
        default: {$ref: "#/components/responses/Error"}
  /turns/{turn}/calls:
    parameters: [{$ref: "#/components/parameters/turn"}]
    post:
      operationId: callTool
      summary: Carry out a tool call. A turn's calls are made one at a time.
      requestBody:
        required: true
        content:
          application/json:
            schema:
              type: object
              required: [name]
              additionalProperties: false
              properties:
                name: {type: string}
                arguments: {type: [object, string], description: "An object, or its JSON as a model wrote it."}
                text: {type: string, description: "What the model said with it, for the trajectory."}
      responses:
        "200":
          description: The result, for the model.
          content:
            application/json:
              schema:
                type: object
                required: [text, is_error, done]
                properties:
                  text: {type: string}
                  is_error: {type: boolean, description: The call was mistaken.}
                  images: {$ref: "#/components/schemas/Images"}
                  done: {type: boolean, description: "There is no result, since the turn is over. The trial says why."}
        default: {$ref: "#/components/responses/Error"}
  /turns/{turn}/answer:
    parameters: [{$ref: "#/components/parameters/turn"}]
    post:
      operationId: answer
      summary: End a turn, if it is not over. The episode's request then gives the next turn, or the trial.
      requestBody:
        required: true
        content: {application/json: {schema: {type: object, additionalProperties: false, properties: {answer: {type: string}}}}}
      responses:
        "204": {$ref: "#/components/responses/Done"}
        default: {$ref: "#/components/responses/Error"}
components:
  securitySchemes:
    token: {type: http, scheme: bearer}
  parameters:
    id:
      name: id
      in: path
      required: true
      description: The session's name, percent-encoded. Any text of up to 1,024 bytes will do, but ".", ".." and "/".
      schema: {type: string, minLength: 1}
    rollouts: {name: rollouts, in: path, required: true, description: The id that opening them gave., schema: {type: string}}
    turn: {name: turn, in: path, required: true, description: The turn's id., schema: {type: string}}
    path:
      name: path
      in: query
      description: >-
        An absolute path reaches the whole sandbox. A relative one starts at the workspace and cannot lead out of it,
        even by a link. It is percent-encoded bytes, which need not be UTF-8.
      schema: {type: string, default: "."}
    create:
      name: create
      in: query
      description: With false, a session that was closed or never made gets no sandbox, and the answer is 404 closed.
      schema: {type: boolean, default: true}
    kind:
      name: kind
      in: query
      description: Answer 412, and change nothing, unless the path is of this kind.
      schema: {type: string, enum: [file, directory, link, other]}
  headers:
    Lost:
      description: There if the sandbox is a new one, since the last was gone. It says what was lost.
      schema: {type: string}
  responses:
    Done:
      description: Done.
      headers: {Paddock-State-Lost: {$ref: "#/components/headers/Lost"}}
    Error:
      description: >-
        400 invalid, is_directory, bad_settings; 401 bad_token; 403 denied, permission; 404 not_found, closed; 405 wrong_method; 409 exists;
        410 gone (the sandbox went while in use); 412 precondition_failed; 413 too_large (also a full disk);
        429 limit_reached; 501 unsupported;
        502 unreachable, start_failed, unauthorized (the provider refused the server's key); 503 canceled; 504 timeout; 500 any other.
      headers: {Paddock-State-Lost: {$ref: "#/components/headers/Lost"}}
      content:
        application/json:
          schema:
            type: object
            required: [error]
            properties:
              error:
                type: object
                required: [code, message]
                properties:
                  code: {type: string}
                  message: {type: string}
                  retry: {type: boolean, description: The same request may succeed later.}
                  started: {type: boolean, description: The command may have started.}
  schemas:
    Session:
      type: object
      required: [name, environment, state, last_used, persistent, outdated]
      properties:
        name: {type: string}
        environment: {type: string}
        state: {type: string, enum: [pending, running, paused, stopped, gone, ended, unknown]}
        handle: {type: string, description: The provider's name for the sandbox.}
        workspace: {type: string}
        last_used: {type: string, format: date-time}
        persistent: {type: boolean, description: The workspace outlives the sandbox.}
        saved_until: {type: string, format: date-time, description: When an ended session's workspace is deleted if it is not used.}
        outdated: {type: boolean, description: The sandbox was made with other settings than the server's.}
    Report:
      allOf: [{$ref: "#/components/schemas/Session"}]
      required: [system, kernel, architecture, user, limits, tools]
      properties:
        system: {type: string}
        kernel: {type: string}
        architecture: {type: string}
        user: {type: string}
        limits:
          type: object
          properties:
            cpus: {type: number}
            memory_bytes: {type: integer}
            processes: {type: integer}
            disk_bytes: {type: integer, description: What is free for the workspace.}
        tools: {type: object, additionalProperties: {type: string}}
    Command:
      type: object
      additionalProperties: false
      oneOf: [{required: [argv]}, {required: [command]}]
      properties:
        argv: {type: array, minItems: 1, items: {type: string}}
        command: {type: string, description: A line for sh -c.}
        cwd: {type: string, description: The workspace by default.}
        env: {type: object, additionalProperties: {type: string}}
        stdin: {type: string}
        stdin_base64: {type: string, contentEncoding: base64, description: In place of stdin.}
        timeout_seconds: {type: number, minimum: 0, maximum: 1000000, description: Zero is no limit.}
        merge: {type: boolean, description: Give stdout both streams in the order that they were written.}
        stream: {type: boolean, description: Answer with an Event on each line as the output comes. None is left out.}
    Event:
      type: object
      description: A piece of stdout or of stderr. The last has exit_code or error instead.
      properties:
        stdout: {type: string}
        stderr: {type: string}
        stdout_base64: {type: string, contentEncoding: base64, description: The bytes themselves if they are not UTF-8.}
        stderr_base64: {type: string, contentEncoding: base64, description: The bytes themselves if they are not UTF-8.}
        exit_code: {type: integer, description: 124 after a timeout.}
        timed_out: {type: boolean}
        state_lost: {type: boolean}
        error: {type: object, description: As in the body of a failed request.}
    Result:
      type: object
      required: [exit_code, timed_out, stdout, stderr, stdout_omitted, stderr_omitted, state_lost]
      properties:
        exit_code: {type: integer, description: 124 after a timeout.}
        timed_out: {type: boolean}
        stdout: {type: string}
        stderr: {type: string}
        stdout_base64: {type: string, contentEncoding: base64, description: The bytes themselves if they are not UTF-8.}
        stderr_base64: {type: string, contentEncoding: base64, description: The bytes themselves if they are not UTF-8.}
        stdout_omitted: {type: integer, description: The bytes left out of the middle of a stream over 10 MiB.}
        stderr_omitted: {type: integer}
        state_lost: {type: boolean}
    Listing:
      type: object
      required: [path, entries, truncated]
      properties:
        path: {type: string}
        truncated: {type: boolean}
        entries:
          type: array
          items:
            type: object
            required: [name, kind, size, modified]
            properties:
              name: {type: string}
              escaped_name: {type: string, description: "Only for a name that is not UTF-8: its bytes, percent-encoded for a query."}
              kind: {type: string, enum: [file, directory, link, other]}
              size: {type: integer}
              modified: {type: string, format: date-time}
    Settings:
      type: object
      description: >-
        The flags of "paddock run". Unless the server is private, benchmark, harness and each model's address must be
        ones that it allows; env, env_params and keep are refused; out is a name under its directory "runs"; and no
        parameter may name its files, variables or hosts.
      properties:
        benchmark: {type: string}
        benchmark_params: {type: object}
        harness: {type: string}
        harness_params: {type: object}
        env: {type: string}
        env_params: {type: object}
        model: {type: string}
        model_base_url: {type: string}
        model_api_protocol: {type: string}
        model_api_key: {type: string}
        model_params: {type: object, description: "Fields of its requests, such as temperature."}
        model_settings: {type: object, description: "More keys of a config file's models entry, such as revision."}
        judge_model: {type: string}
        attempts: {type: integer}
        concurrency: {type: integer}
        retries: {type: integer, default: 2}
        warm: {type: integer}
        shard: {type: string}
        rerun: {type: array, items: {type: string}}
        keep: {type: string, enum: [failed, all]}
        save: {type: string, enum: [changes, sandbox, none]}
        max_run_tokens: {type: integer}
        max_run_cost_usd: {type: number}
        out: {type: string}
    Turn:
      type: object
      description: One step of a task, for the client to work on.
      required: [id, task_id, attempt, step, steps, prompt, tools, seconds]
      properties:
        id: {type: string}
        task_id: {type: string}
        attempt: {type: integer}
        step: {type: integer, description: From 0.}
        steps: {type: integer}
        prompt: {type: string}
        images: {$ref: "#/components/schemas/Images"}
        tools:
          type: array
          items: {type: object, properties: {name: {type: string}, description: {type: string}, parameters: {type: object}}}
        seconds: {type: number, description: How long the turn may last.}
    Images:
      type: array
      items: {type: object, properties: {media_type: {type: string}, data: {type: string, contentEncoding: base64}}}
