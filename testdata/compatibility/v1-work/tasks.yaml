- id: barn
  files: {feed: oats, straw: old}
  prompt: echo hay >feed; chmod 750 feed; rm straw; ln -s feed trough; echo 'done<|im_end|>'
  verify: test -x feed -a ! -e straw -a -L trough && grep hay trough && grep done
  metadata: {level: easy}
- {id: service, prompt: "sleep 60 >/dev/null 2>&1 &", verify: "true"}
