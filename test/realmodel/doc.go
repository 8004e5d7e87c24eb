// Package realmodel tests Paddock against other people's programs: a small model
// on llama.cpp, and OpenAI's SDK. The script .ci/model installs them and runs it.
package realmodel
