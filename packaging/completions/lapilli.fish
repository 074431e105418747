# Completion for fish. The program lists what may come next; where it lists nothing, files are offered.
function __lapilli_complete
    set -l words (commandline -opc)
    set -l current (commandline -ct)
    $words[1] --complete $words[2..] "$current" 2>/dev/null | string match -e ''
    or __fish_complete_path "$current"
end
complete -c lapilli -f -a '(__lapilli_complete)'
