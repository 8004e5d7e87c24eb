openapi: 3.1.0
info:
  title: Paddock sessions
  version: "1"
  description: >-
    Named sandboxes. The first command or file request for a session makes its sandbox.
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
        400 invalid, is_directory; 401 bad_token; 403 denied, permission; 404 not_found, closed; 405 wrong_method; 409 exists;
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
